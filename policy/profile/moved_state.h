#pragma once

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

// Where a variable such as CLAUDE_CONFIG_DIR moves an agent's directory, the rules for that directory follow it.
void follow_moved_state(const HostEnv& host, Settings& settings);

}  // namespace cordon
