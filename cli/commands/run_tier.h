#pragma once

#include "cli/commands/run.h"

namespace cordon {

// Prepares what the tier needs around the run, and returns the exit status.
int run_in_tier(Settings settings, const HostEnv& host, RunFlags flags);

}  // namespace cordon
