#pragma once

#include <cstdint>
#include <string>

#include "base/text.h"
#include "policy/rules/policy.h"

// How much the saved runs may take together, and for how long.
namespace cordon {

// From now on the default limits remove runs, as those in config.json do. Throws Error.
void accept_default_limits(const std::string& state_dir);

// The finished runs, oldest first, that must go to meet the limits. A default counts only if `with_defaults`.
Strings runs_over_limits(const std::string& state_dir, const RollbackRules& rules, bool with_defaults,
                         const std::string& spared_id);

// After the run `spared_id`, removes what the user's limits call for.
// Returns what the user should be told, and never throws.
Strings keep_within_limits(const std::string& state_dir, const RollbackRules& rules, const std::string& spared_id);

}  // namespace cordon
