#pragma once

#include <functional>
#include <optional>
#include <string>

#include "policy/rules/guarantees.h"
#include "policy/rules/policy.h"
#include "supervisor/limits.h"
#include "supervisor/run_log.h"
#include "supervisor/sessions/control_options.h"

namespace cordon {

struct RunOutcome;

struct RunOptions {
  bool audit = true;
  std::optional<std::string> audit_key_file;
  std::optional<std::string> session_label;
  Limits limits;
  ControlOptions control;
  // Called when all is prepared, just before the command starts, with what the user should know first.
  std::function<void(const Strings& warnings)> on_start;
  // Called once the command has been executed.
  std::function<void(const std::string& id)> on_launch;
  // The footer of a detached run, which goes to its log.
  std::function<std::string(const RunOutcome&)> last_words;
};

struct RunOutcome {
  std::string id;
  int exit_status = 0;
  bool recorded = false;
  RunFindings findings;
  Strings replaced_files;  // granted files that the host replaced, and that were then out of the command's reach
  std::optional<std::size_t> rollback_changes;
  Strings limits_reached;  // "timeout", "memory", "max-processes"
  Strings warnings;        // shown even under --silent
};

// One run, from start to end: when it returns, no process or temporary directory of the run is left.
// It takes over this process's signals, and must be called while the process has one thread.
// Throws Error if the command cannot be started.
RunOutcome run_session(const Policy& policy, const HostEnv& host, const HostAbilities& abilities,
                       const Guarantees& guarantees, const RunOptions& options);

}  // namespace cordon
