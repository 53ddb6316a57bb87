#pragma once

#include "policy/rules/policy.h"

namespace cordon {

// What programs try as a matter of course, and do well without.
bool is_routine_denial(const Policy& policy, const HostEnv& host, const Denial& denial);

}  // namespace cordon
