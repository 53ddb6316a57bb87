#include "base/wildcard.h"

#include <algorithm>

#include "base/text.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

bool in_class(std::string_view members, unsigned char c) {
  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto low = static_cast<unsigned char>(members[i]);
    if (i + 2 < members.size() && members[i + 1] == '-') i += 2;
    if (c >= low && c <= static_cast<unsigned char>(members[i])) return true;
  }
  return false;
}

// Consumes one element of `pattern` and one character of `name` if they match.
bool match_one(std::string_view& pattern, std::string_view& name) {
  std::size_t used = 1;
  std::size_t consumed = 1;
  bool matches = pattern[0] == name[0];
  if (pattern[0] == '?') {
    matches = true;
    consumed = std::max<std::size_t>(utf8_length(name), 1);
  } else if (pattern[0] == '\\' && pattern.size() > 1) {
    matches = pattern[1] == name[0];
    used = 2;
  } else if (pattern[0] == '[') {
    const bool negated = pattern.size() > 1 && (pattern[1] == '!' || pattern[1] == '^');
    const std::size_t first = negated ? 2 : 1;
    if (const std::size_t close = pattern.find(']', first + 1); close != kNone) {
      matches = in_class(pattern.substr(first, close - first), static_cast<unsigned char>(name[0])) != negated;
      used = close + 1;
    }
  }
  if (matches) {
    pattern.remove_prefix(used);
    name.remove_prefix(consumed);
  }
  return matches;
}

}  // namespace

bool wildcard_match(std::string_view pattern, std::string_view name) {
  if (pattern == "*") return true;
  // Only the latest star is ever retried, which keeps the cost at pattern times name.
  bool starred = false;
  std::string_view retry_pattern;
  std::string_view retry_name;
  while (!name.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      starred = true;
      retry_pattern = pattern;
      retry_name = name;
    } else if (pattern.empty() || !match_one(pattern, name)) {
      if (!starred) return false;
      retry_name.remove_prefix(1);
      pattern = retry_pattern;
      name = retry_name;
    }
  }
  return pattern.find_first_not_of('*') == kNone;
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != kNone;
}

}  // namespace cordon
