#pragma once

#include "policy/rules/policy.h"
#include "supervisor/run_log.h"

namespace cordon {

// What programs try as a matter of course, and do well without.
bool is_routine_denial(const Policy& policy, const HostEnv& host, const Denial& denial);

// The command's own denials that are not routine.
std::vector<Denial> notable_denials(const Policy& policy, const HostEnv& host, const RunFindings& findings);

}  // namespace cordon
