#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "supervisor/limits.h"
#include "supervisor/run_log.h"
#include "supervisor/sessions/control_options.h"
#include "tiers/assessment.h"
#include "tiers/worktree.h"

namespace cordon {

struct RunOptions {
  Strings argv;
  bool dry_run = false;
  bool detached = false;
  bool audit = true;
  std::optional<std::string> audit_key_file;
  std::optional<std::string> label;  // of the record; by default the name
  std::optional<std::string> name;
  std::optional<std::chrono::seconds> approval_timeout;
  Limits limits;
  std::optional<PromptWords> prompt_words;  // without them nothing is asked on the terminal
};

// A run that nothing has refused, before anything of it has started.
struct PreparedRun {
  const Policy& policy;
  const HostEnv& host;
  const RunOptions& options;
  std::string id;
  std::string project;  // the workspace as the user sees it, although the run may have a worktree
  Assessment assessment;
  std::optional<ContainerRuntime> runtime;
  Strings container_argv;
};

struct RunOutcome {
  std::string id;
  int exit_status = 0;
  bool recorded = false;
  RunFindings findings;
  std::vector<Fix> live_grants;  // what `cordon allow` had added by the end
  Strings to_review;             // a printable line for each change that waits for `cordon review`, the gravest first
  Strings replaced_files;        // granted files that the host replaced, and that were then out of the command's reach
  std::optional<std::size_t> rollback_changes;
  std::vector<Limit> limits_reached;
  std::optional<Error> container_failure;
  Strings warnings;
  const Worktree* worktree = nullptr;
  bool worktree_removed = false;
};

// How a run tells its user what happens. Only on_warning may be called on another thread.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  virtual void on_worktree(const Worktree& worktree) = 0;
  virtual void on_dry_run(const PreparedRun& run) = 0;
  virtual void on_start(const PreparedRun& run) = 0;
  virtual void on_warning(const std::string& text) = 0;
  // In the process that stays in the foreground, once the command has been executed.
  virtual void on_detached(const std::string& id) = 0;
  // No process of the run is left. A detached run has no streams, so its log gets last_words() instead.
  virtual void on_end(const PreparedRun& run, const RunOutcome& outcome) = 0;
  virtual std::string last_words(const PreparedRun& run, const RunOutcome& outcome) = 0;
};

// Runs a command in the tier that the settings come to, and returns the exit status; a detached run returns in two
// processes. It takes over the signals, and must be called while there is one thread. Throws Error.
int run(Settings settings, const HostEnv& host, const RunOptions& options, RunObserver& observer);

// How the container tier describes a run, in its record and for --dry-run.
nlohmann::ordered_json container_run_json(const PreparedRun& run);

}  // namespace cordon
