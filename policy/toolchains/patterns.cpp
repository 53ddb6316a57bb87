// The table's own notation.
#include <algorithm>

#include "base/path.h"
#include "base/wildcard.h"
#include "policy/profile/profile.h"
#include "policy/toolchains/table.h"

namespace cordon {
namespace {

std::string plain_key(std::string_view key) {
  std::string plain = to_lower(key);
  std::ranges::replace(plain, '-', '_');
  return plain;
}

}  // namespace

Strings alternatives(std::string_view text) {
  return split(text, '|');
}

std::string locate_place(std::string_view place, const HostEnv& host) {
  const Strings choices = alternatives(place);
  for (const std::string& choice : choices) {
    const std::string first = choice.substr(0, choice.find('/'));
    // Before the last choice, an XDG variable does not stand for its default.
    const bool is_last = &choice == &choices.back() && !place.ends_with('|');
    if (first.starts_with('$') && !is_last && host.get(first.substr(1)).empty()) continue;
    const std::string path = expand_variables(choice, host, host.cwd, "").value_or("");
    return path.starts_with('/') ? lexical_path(path) : "";
  }
  return "";
}

std::optional<std::string> match_key(std::string_view pattern, std::string_view key) {
  const std::string plain = plain_key(key);
  for (const std::string& choice : alternatives(pattern)) {
    const std::size_t hole = choice.find("{}");
    if (hole == std::string::npos) {
      if (wildcard_match(choice, plain)) return "";
      continue;
    }
    const std::string_view after = std::string_view(choice).substr(hole + 2);
    if (plain.size() >= hole + after.size() && plain.starts_with(choice.substr(0, hole)) && plain.ends_with(after))
      return std::string(key.substr(hole, key.size() - hole - after.size()));
  }
  return std::nullopt;
}

bool key_is(std::string_view pattern, std::string_view key, std::string_view filling) {
  std::string filled(pattern);
  if (const std::size_t hole = filled.find("{}"); hole != std::string::npos) {
    std::string literal;
    for (const char c : plain_key(filling)) literal.append({'\\', c});
    filled.replace(hole, 2, literal);
  }
  return wildcard_match(filled, plain_key(key));
}

}  // namespace cordon
