#include "base/quantity.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "base/text.h"

namespace cordon {
namespace {

constexpr std::string_view kUnits = "smhdw";
constexpr std::array<std::uint64_t, 5> kSeconds{1, 60, 3600, 86400, 604800};
constexpr std::uint64_t kYear = 365 * kSeconds[3];

std::optional<std::chrono::seconds> total_time(std::string_view text, std::uint64_t longest) {
  std::uint64_t total = 0;
  for (bool first = true; !text.empty(); first = false) {
    const std::size_t end = std::min(text.find_first_of(kUnits), text.size());
    const std::uint64_t scale = end == text.size() ? 1 : kSeconds.at(kUnits.find(text[end]));
    const auto count = parse_unsigned(text.substr(0, end));
    if (!count || *count > (longest - total) / scale || (end == text.size() && !first)) return std::nullopt;
    total += *count * scale;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return std::chrono::seconds(total);
}

}  // namespace

std::optional<std::chrono::seconds> parse_duration(std::string_view text) {
  const auto total = total_time(text, 10 * kYear);
  return total == std::chrono::seconds(0) ? std::nullopt : total;
}

std::optional<std::chrono::seconds> parse_age(std::string_view text) {
  if (text.empty() || kUnits.find(text.back()) == std::string_view::npos) return std::nullopt;
  const auto total = total_time(text, std::numeric_limits<std::int64_t>::max());
  return total ? std::optional(std::min(*total, std::chrono::seconds(100 * kYear))) : std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  constexpr double kLargest = 1e18;
  const std::string number(text.substr(0, text.find_first_not_of("0123456789.")));
  const std::string unit = to_lower(text.substr(number.size()));
  // Not from_chars, for which every run would load libm.
  char* end = nullptr;
  double size = std::strtod(number.c_str(), &end);
  bool known = unit.empty() || unit == "b";
  for (const char prefix : std::string_view("kmgt")) {
    if (known) break;
    size *= 1024;
    known = unit[0] == prefix &&
            (unit.size() == 1 || unit.substr(1) == "b" || unit.substr(1) == "i" || unit.substr(1) == "ib");
  }
  const bool in_range = size >= 1 && size <= kLargest;
  if (*end != '\0' || !known || !in_range) return std::nullopt;
  return static_cast<std::uint64_t>(size);
}

}  // namespace cordon
