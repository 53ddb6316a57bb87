#pragma once

#include "supervisor/traps/context.h"

namespace cordon {

// Gives the call the Landlock rulesets that its caller entered by itself.
void find_nested_rulesets(const TrapContext& context, Call& call);

}  // namespace cordon
