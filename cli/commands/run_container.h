#pragma once

#include "cli/commands/run.h"
#include "tiers/assessment.h"

namespace cordon {

// `project` is the policy before its move to a worktree. Returns the exit status.
int run_in_container(const Settings& settings, const Policy& policy, const Policy& project,
                     const ContainerRuntime& runtime, const HostEnv& host, const RunFlags& flags);

}  // namespace cordon
