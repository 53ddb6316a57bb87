#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/profile/settings.h"
#include "policy/rules/policy.h"
#include "policy/toolchains/logins.h"
#include "policy/toolchains/plan.h"

namespace cordon {

using UsersSettings = std::map<const Toolchain*, std::vector<ToolSetting>>;

// Reads the user's settings of every toolchain, and makes the copies that the sandbox gets. It adds their registries to
// the policy's network, phantoms to its environment, and rules for the files to `rules`. Unless `serves`, it only keeps
// the files from changing.
UsersSettings carry_over_configs(Policy& policy, const Settings& settings, const HostEnv& host, bool serves,
                                 ToolchainPlan& plan, std::vector<Restriction>& rules);

}  // namespace cordon
