#pragma once

#include <functional>
#include <memory>
#include <string>

#include "audit/write/recorder.h"
#include "supervisor/run.h"
#include "supervisor/sessions/detach.h"

namespace cordon {

// A run outside a container, from start to end: when it returns, no process or temporary directory of the run is left.
// `last_words` ends the log of a detached run. Throws Error if the command cannot be started.
RunOutcome run_session(const PreparedRun& run, RunObserver& observer, const OnLaunch& on_launch,
                       const std::function<std::string(RunOutcome&)>& last_words);

// Null if the run keeps no record. Throws Error.
std::unique_ptr<Recorder> start_record(const PreparedRun& run, std::string policy_json,
                                       std::function<void(const std::string& cause)> on_failure);

}  // namespace cordon
