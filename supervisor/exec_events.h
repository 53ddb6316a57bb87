#pragma once

#include <functional>
#include <string>

namespace cordon {

struct Session;

// Call it while the services start. The listener runs on a trap thread before the program does, for each command that
// the agent gives to a shell, with its secrets redacted. There are none where execs are not trapped.
void on_command(const Session& session, std::function<void(const std::string& script)> listener);

}  // namespace cordon
