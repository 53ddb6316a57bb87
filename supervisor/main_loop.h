#pragma once

#include <optional>

#include "supervisor/job_control.h"
#include "supervisor/sessions/session_control.h"

namespace cordon {

struct LoopOptions {
  bool detached = false;
  std::optional<std::chrono::seconds> time_limit;
  int abandon_fd = -1;  // the loop ends at once when this is readable
};

struct LoopEnding {
  int exit_status = kExitRefused;
  bool timed_out = false;
};

// What the main thread does while the command runs: signals, stops, the time limit, and the terminal, approvals and the
// control socket.
LoopEnding run_main_loop(Sandbox& sandbox, const JobControl& jobs, SessionControl& control, const LoopOptions& options);

}  // namespace cordon
