#pragma once

#include "policy/profile/document.h"
#include "policy/rules/policy.h"

namespace cordon {

// From the merged config.json and profiles. Throws Error.
void read_rollback(const Node& rules, RollbackRules& rollback);

}  // namespace cordon
