#pragma once

#include <string>

#include "policy/rules/guarantees.h"
#include "policy/rules/policy.h"

namespace cordon {

// The few lines before a run. Printable.
std::string banner_text(const Policy& policy, const HostEnv& host, const Guarantees& guarantees);

// The whole policy, for --dry-run and --verbose. Printable.
std::string policy_text(const Policy& policy, const HostEnv& host, const HostAbilities& abilities,
                        const Guarantees& guarantees);

}  // namespace cordon
