#pragma once

#include "policy/rules/policy.h"

namespace cordon {

// The rule under which a write that was dropped, and that seemed to succeed, is recorded.
inline constexpr const char* kRewriteDropped = "rewrite-dropped";

// Probes that programs make as a matter of course, and do well without.
bool is_routine_denial(const Policy& policy, const HostEnv& host, const Denial& denial);

}  // namespace cordon
