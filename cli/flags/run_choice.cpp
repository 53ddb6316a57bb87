#include "cli/flags/run_choice.h"

#include <algorithm>

#include "audit/encoding.h"
#include "audit/store.h"
#include "base/error.h"
#include "base/quantity.h"

namespace cordon {
namespace {

bool is_moment(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00T00:00:00";
  if (text.size() != 10 && text.size() != 16 && text.size() != kShape.size()) return false;
  const auto fits = [](char c, char shape) { return shape == '0' ? c >= '0' && c <= '9' : c == shape; };
  if (!std::ranges::equal(text, kShape.substr(0, text.size()), fits)) return false;
  const auto field = [&](std::size_t at, std::size_t length) {
    return at < text.size() ? static_cast<unsigned>(*parse_unsigned(text.substr(at, length))) : 0;
  };
  const auto date = std::chrono::year(static_cast<int>(field(0, 4))) / std::chrono::month(field(5, 2)) /
                    std::chrono::day(field(8, 2));
  return date.ok() && field(11, 2) < 24 && field(14, 2) < 60 && field(17, 2) <= 60;
}

}  // namespace

void RunChoice::define(Command& command) {
  command.positional("ID", id, "A run's name or id, or a unique start or end of the id");
  command.flag("--last", last, "The latest run");
}

std::optional<std::string> RunChoice::wanted(bool required) const {
  if (id && last) throw Error("usage", "both an id and --last were given", "give one of them");
  if (required && !id && !last) throw Error("usage", "no run was named", "give an id, or --last");
  return id;
}

void Retention::define(Command& command) {
  command.option("--older-than", "WHEN", older_than, "Remove runs from before this age (30d) or date");
  command.option("--keep", "N", keep, "Always keep the latest N runs");
  command.flag("--all", all, "Remove every run that has ended");
}

Strings Retention::expired(const Strings& ids) const {
  if (all == (keep || older_than)) {
    throw Error("usage", "it is not clear which runs to remove", "give --older-than, --keep or both; or --all alone");
  }
  const std::size_t kept = std::min<std::size_t>(keep ? parse_count("--keep", *keep) : 0, ids.size());
  Strings old(ids.begin(), ids.end() - static_cast<std::ptrdiff_t>(kept));
  if (older_than) {
    const std::string limit =
        parse_moment("--older-than", parse_unsigned(*older_than) ? *older_than + "d" : *older_than);
    std::erase_if(old, [&](const std::string& id) { return start_time_of(id) > limit; });
  }
  return old;
}

std::uint64_t parse_count(const std::string& option, const std::string& value) {
  if (const auto count = parse_unsigned(value)) return *count;
  throw Error("usage", option + " takes a whole number, not " + shell_word(value), "give a number such as 10");
}

std::string parse_moment(const std::string& option, const std::string& value) {
  if (const auto age = parse_age(value)) return format_time(std::chrono::system_clock::now() - *age).substr(0, 19);
  std::string moment = value.ends_with('Z') ? value.substr(0, value.size() - 1) : value;
  std::ranges::replace(moment, ' ', 'T');
  if (is_moment(moment)) return moment;
  throw Error("usage", option + " takes a time or an age, not " + shell_word(value),
              "write it like 2026-01-31, 2026-01-31T09:00 (UTC), 45m, 12h or 30d");
}

}  // namespace cordon
