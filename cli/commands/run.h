#pragma once

#include "cli/flags/policy_flags.h"
#include "supervisor/session.h"

namespace cordon {

// What `cordon run` and `cordon shell` take.
struct RunFlags {
  PolicyFlags policy;
  Strings argv;
  bool dry_run = false;
  bool json = false;
  bool silent = false;
  bool verbose = false;
  bool no_diagnostics = false;
  bool no_audit = false;
  bool no_rollback_prompt = false;
  std::optional<std::string> audit_sign_key;
  std::optional<std::string> session_id;
  std::optional<std::string> name;
  std::optional<std::string> timeout;
  std::optional<std::string> memory;
  std::optional<std::string> max_processes;
  std::optional<std::string> approval_timeout;
  bool detached = false;

  std::string project;  // the workspace as the user sees it, although the run may have a worktree
  std::function<void(const std::string& id)> on_launch;
  std::function<std::string()> wind_up;  // called when no process is left; its text ends the footer
};

void add_run_flags(Command& command, RunFlags& flags);

// Shows the policy under --dry-run; else runs it between the banner and the footer.
RunOutcome run_policy(const Settings& settings, Policy policy, const HostEnv& host, const RunFlags& flags);

}  // namespace cordon
