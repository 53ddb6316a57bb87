#include "policy/rules/held_rules.h"

#include <vector>

namespace cordon {
namespace {

struct HeldRule {
  std::string_view ending;  // of the path, from a slash on
  HeldJudge judge;
};

}  // namespace

HeldJudge find_held_judge(std::string_view path) {
  static const std::vector<HeldRule> kRules{};
  for (const HeldRule& rule : kRules) {
    if (path.ends_with(rule.ending)) return rule.judge;
  }
  return nullptr;
}

}  // namespace cordon
