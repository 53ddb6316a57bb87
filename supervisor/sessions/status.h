#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "supervisor/sessions/control_socket.h"

namespace cordon {

enum class RunState : std::uint8_t { running, waiting, suspended, exited, killed };

const char* run_state_name(RunState state);

struct RunStatus {
  SessionInfo info;
  RunState state = RunState::running;
  LiveStatus live;
};

RunStatus run_status(const SessionStore& store, const SessionInfo& info);
bool is_running(const SessionStore& store, const std::string& id);

// Gives the command `grace` after a SIGTERM, or none. False if it had to be killed. Throws Error.
bool stop_run(const SessionStore& store, const SessionInfo& info, std::optional<std::chrono::seconds> grace);

}  // namespace cordon
