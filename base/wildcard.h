#pragma once

#include <algorithm>
#include <string_view>

namespace cordon {

// Matches one name against `*`, `?`, `[a-z]`, `[!a-z]` and `\x`. A leading dot is an ordinary character.
// Not fnmatch, whose verdict depends on the process: `?` takes a byte or a character by the locale, and `[^a]` changes
// its meaning with POSIXLY_CORRECT. It would also need a terminated copy of each part of each trapped path.
bool wildcard_match(std::string_view pattern, std::string_view name);

bool matches_any(const auto& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return wildcard_match(pattern, name); });
}

bool has_wildcard(std::string_view text);

}  // namespace cordon
