#pragma once

#include <sys/resource.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/host_env.h"
#include "child/filter.h"

namespace cordon {

struct FdMapping {
  int from;
  int to;
};

struct ResourceLimit {
  int resource;
  rlimit limit;
};

// What a process inherits apart from its program and its rights.
struct ProcessState {
  std::vector<FdMapping> fds;  // every other descriptor is closed
  sigset_t blocked_signals{};
  sigset_t ignored_signals{};
  std::vector<ResourceLimit> limits;
  mode_t umask = 022;
  std::optional<int> niceness;
  int controlling_terminal = -1;  // if set, the process is its foreground job
  pid_t process_group = 0;        // if set, the process joins it
  int cgroup_procs = -1;          // an open cgroup.procs to join

  // This process's own, with the standard streams and any inherited pipes. With `every_fd`, all that it inherited.
  // Call it before changing signals or limits.
  static ProcessState capture(bool every_fd);
  std::vector<int> standard_streams() const;
};

enum class LaunchStep : std::uint8_t { session, limits, directory, landlock, seccomp, descriptors, exec };

struct LaunchFailure {
  LaunchStep step;
  int error;
};

// All that the child needs, prepared so that it allocates nothing between fork and exec.
class LaunchPlan {
 public:
  // An empty `cwd` keeps the current directory, whose path may cross one that cannot be searched.
  LaunchPlan(std::string executable, Strings argv, const Environment& environment, std::string cwd, ProcessState state);
  LaunchPlan(const LaunchPlan&) = delete;
  LaunchPlan& operator=(const LaunchPlan&) = delete;

  // Prepares Landlock and the filter. Throws Error.
  void confine(const Plan& plan, int library = -1);

  // For the parent of a process with a controlling terminal: starts the session. A job whose parent were in another
  // would be orphaned, and deaf to Ctrl-Z. Async-signal-safe.
  bool lead_session() const;

  // Confines this process and executes the program. The listener is sent over `channel`. Returns only on failure.
  // Async-signal-safe, and fit to follow vfork.
  LaunchFailure execute(int& channel);

  Error describe(LaunchFailure failure) const;

  int executable_fd = -1;  // if set, this is what runs

 private:
  bool join_session() const;
  bool install_filter(int channel);
  bool arrange_descriptors(int& channel, int& program);

  std::string executable_;
  Strings argv_;
  Strings environment_;
  std::string cwd_;
  ProcessState state_;
  std::vector<char*> argv_pointers_;
  std::vector<char*> shell_pointers_;
  std::vector<char*> environment_pointers_;
  std::vector<int> lifted_fds_;
  Fd ruleset_;
  Filter filter_;  // empty if unconfined
  bool wants_listener_ = false;
};

// Gives up every capability of the calling thread for good. Async-signal-safe.
bool drop_capabilities();

}  // namespace cordon
