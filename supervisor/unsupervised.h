#pragma once

#include <functional>

#include "tiers/assessment.h"

namespace cordon {

// Confines this process and executes the command, after calling `on_start`. Returns only from a dry run. Throws Error.
int run_unsupervised(Settings settings, const HostEnv& host, const Strings& argv, bool dry_run,
                     const std::function<void(const Policy&, const Assessment&)>& on_start);

}  // namespace cordon
