#pragma once

#include "policy/toolchains/configs.h"

namespace cordon {

// Points each toolchain at the workspace's cache, or at the host's where the policy lets that be written. If `shares`,
// it also plans how each uses what the host has downloaded. `may_trap` says whether reads can be trapped for that.
void plan_caches(Policy& policy, const Settings& settings, const HostEnv& host, const UsersSettings& users, bool shares,
                 bool may_trap, ToolchainPlan& plan);

}  // namespace cordon
