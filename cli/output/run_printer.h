#pragma once

#include "supervisor/run.h"

namespace cordon {

struct RunVerbosity {
  bool json = false;
  bool silent = false;
  bool verbose = false;
  bool no_diagnostics = false;
};

// Prints a run's banner, warnings and footer.
class RunPrinter : public RunObserver {
 public:
  RunPrinter(const RunVerbosity& verbosity, const HostEnv& host, const RunOptions& options)
      : verbosity_(verbosity), host_(host), options_(options) {}

  void on_worktree(const Worktree& worktree) override;
  void on_dry_run(const PreparedRun& run) override;
  void on_start(const PreparedRun& run) override;
  void on_warning(const std::string& text) override;
  void on_detached(const std::string& id) override;
  void on_end(const PreparedRun& run, const RunOutcome& outcome) override;
  std::string last_words(const PreparedRun& run, const RunOutcome& outcome) override;

 private:
  std::string footer(const PreparedRun& run, const RunOutcome& outcome) const;

  RunVerbosity verbosity_;
  const HostEnv& host_;
  const RunOptions& options_;
};

}  // namespace cordon
