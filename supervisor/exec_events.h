#pragma once

#include <functional>

#include "supervisor/traps/exec_log.h"

namespace cordon {

struct Session;

// Call it while the services start. The listener runs on a trap thread before the program does, for each exec of the
// command's sandbox that is not folded. There are none where execs are not trapped.
void on_exec(const Session& session, std::function<void(const Exec&)> listener);

}  // namespace cordon
