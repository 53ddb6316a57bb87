#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "policy/rules/guarantees.h"
#include "policy/rules/policy.h"

namespace cordon {

// The resolved policy as the record and --dry-run show it. It holds no variable's value.
nlohmann::ordered_json policy_json(const Policy& policy, const HostAbilities& host, const Guarantees& guarantees);
std::string policy_json_text(const Policy& policy, const HostAbilities& host, const Guarantees& guarantees);

// Writable trees and files, without devices and cordon's own temporary directories.
Strings writable_roots(const Policy& policy);

}  // namespace cordon
