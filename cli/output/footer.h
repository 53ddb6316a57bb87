#pragma once

#include <string>

#include "supervisor/run.h"

namespace cordon {

// What a run was refused, and what would allow it. Bounded and printable.
std::string footer_text(const Policy& policy, const HostEnv& host, const RunOutcome& outcome, bool diagnostics);

// A line for each limit that the run came up against.
std::string limit_text(const Limits& limits, const RunOutcome& outcome);

}  // namespace cordon
