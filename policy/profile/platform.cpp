#include "policy/profile/platform.h"

#include <algorithm>
#include <vector>

#include "base/file.h"

namespace cordon {
namespace {

std::string release_field(const std::string& release, const std::string& name) {
  for (const std::string& line : split(release, '\n')) {
    if (!line.starts_with(name + "=")) continue;
    std::string value = to_lower(trim(line.substr(name.size() + 1)));
    std::erase_if(value, [](char c) { return c == '"' || c == '\''; });
    return value;
  }
  return "";
}

std::optional<std::vector<std::uint64_t>> parse_version(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const std::string& piece : split(text, '.')) {
    const auto number = parse_unsigned(piece);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers.empty() ? std::nullopt : std::optional(numbers);
}

std::optional<bool> version_matches(const std::string& wanted, const std::string& actual) {
  const std::string comparison = wanted.substr(0, wanted.find_first_not_of("<>="));
  const auto bound = parse_version(wanted.substr(comparison.size()));
  if (!bound) return std::nullopt;
  auto version = parse_version(actual);
  if (!version) return false;
  version->resize(bound->size());
  if (comparison.empty() || comparison == "=" || comparison == "==") return *version == *bound;
  if (comparison == ">=") return *version >= *bound;
  if (comparison == "<=") return *version <= *bound;
  if (comparison == ">") return *version > *bound;
  if (comparison == "<") return *version < *bound;
  return std::nullopt;
}

bool distribution_matches(std::string_view wanted, const std::string& release) {
  constexpr std::string_view kLike = "-like";
  Strings names{release_field(release, "ID")};
  if (wanted.ends_with(kLike)) {
    wanted.remove_suffix(kLike.size());
    for (const std::string& name : split(release_field(release, "ID_LIKE"), ' ')) names.push_back(name);
  }
  return std::ranges::find(names, wanted) != names.end();
}

}  // namespace

std::optional<bool> platform_matches(std::string_view condition, const std::function<std::string()>& os_release) {
  const bool negated = condition.starts_with('!');
  const Strings parts = split(to_lower(condition.substr(negated ? 1 : 0)), ':');
  if (parts.empty() || parts.size() > 4) return std::nullopt;
  if (parts[0] == "macos" || parts[0] == "windows") return negated;
  if (parts[0] != "linux") return std::nullopt;
  if (parts.size() == 1) return !negated;
  const std::string release = os_release();
  const auto version = parts.size() > 2 ? version_matches(parts[2], release_field(release, "VERSION_ID")) : true;
  if (!version) return std::nullopt;
  const bool variant = parts.size() < 4 || parts[3] == release_field(release, "VARIANT_ID");
  return (distribution_matches(parts[1], release) && *version && variant) != negated;
}

std::string read_os_release() {
  constexpr std::size_t kLimit = 65536;
  if (auto text = try_read_file("/etc/os-release", kLimit)) return *text;
  return try_read_file("/usr/lib/os-release", kLimit).value_or("");
}

}  // namespace cordon
