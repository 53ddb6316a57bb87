#pragma once

#include <functional>
#include <optional>
#include <string>

#include "supervisor/sessions/registry.h"

// Runs in the background. Each function throws Error.
namespace cordon {

using OnLaunch = std::function<void(const std::string& id)>;

// Calls `run` in a background process with no terminal, and returns once that has launched its command or has ended.
// Until then the two share their standard streams, so an error at the start is seen as usual.
int run_detached(const std::function<int(const OnLaunch&)>& run, const OnLaunch& on_detached);

// Without a name, the one detached run that is going on.
SessionInfo find_detached(const SessionStore& store, const std::optional<std::string>& wanted);

// Lends the run this terminal until it is detached, or ends with the status returned. Errors call the run `label`.
std::optional<int> attach_terminal(const SessionStore& store, const std::string& id, const std::string& label,
                                   const std::function<void()>& on_ready);
void detach_terminal(const SessionStore& store, const std::string& id);

}  // namespace cordon
