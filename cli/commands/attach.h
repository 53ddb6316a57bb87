#pragma once

#include <functional>
#include <string>

namespace cordon {

// Calls `run` in a background process with no terminal, and returns once that has called `on_launch` with the run's
// id, or has ended. Until then the two share their standard streams, so an error at the start is seen as usual.
using OnLaunch = std::function<void(const std::string& id)>;
int run_detached(const std::string& name, bool silent, const std::function<int(const OnLaunch& on_launch)>& run);

}  // namespace cordon
