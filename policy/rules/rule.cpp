#include "policy/rules/rule.h"

#include <algorithm>
#include <array>

namespace cordon {

std::string rule_name(Rule rule) {
#define CORDON_SPELLING(name) #name,
  static constexpr std::array kEnumerators{CORDON_RULES(CORDON_SPELLING)};
#undef CORDON_SPELLING
  std::string name = kEnumerators.at(static_cast<std::size_t>(rule));
  if (name.ends_with('_')) name.pop_back();  // it would be a keyword
  std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace cordon
