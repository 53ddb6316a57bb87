#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"

namespace cordon {

class Call;

// A program that is about to be executed. Another thread of the caller can change all of it before the kernel looks.
struct Exec {
  std::string path;
  Strings argv;
  bool truncated = false;  // argv is
  std::string cwd;
  pid_t pid = 0;
  pid_t parent = 0;
  // A command is a `sh -c` with no other above it, save the run's own: what an agent's shell tool starts.
  // They count from 1, and what they start carries their number.
  std::int64_t command = 0;
  bool starts_command = false;
};

// Where a shell's -c script is among its arguments.
std::optional<std::size_t> find_shell_script(const Strings& argv);

// Passes on one sandbox's execs, and counts those of a flood instead. Thread-safe.
class ExecLog {
 public:
  // Of each program in each command. One more comes free each second.
  static constexpr int kBurst = 50;
  static constexpr std::size_t kMostArguments = 256;
  static constexpr std::size_t kMostArgumentBytes = 16384;

  using OnFolded = std::function<void(const std::string& path, std::int64_t command, std::int64_t count)>;

  ExecLog(std::function<void(const Exec&)> on_exec, OnFolded on_folded)
      : on_exec_(std::move(on_exec)), on_folded_(std::move(on_folded)) {}

  // `argv` is an address in the caller. Never fails the call.
  void note(Call& call, pid_t keeper, const std::string& path, std::uint64_t argv);
  // Passes on the counts so far.
  void flush();

 private:
  using Clock = std::chrono::steady_clock;
  using ProcessKey = std::pair<pid_t, std::uint64_t>;  // with its start time, since ids are used again
  struct Budget {
    Clock::time_point free_at;  // when all of the burst will be free again
    std::int64_t folded = 0;
  };

  std::int64_t command_above(pid_t pid, pid_t keeper);
  void remember(const ProcessKey& process, std::int64_t command);
  bool admit(const std::string& path, std::int64_t command);

  const std::function<void(const Exec&)> on_exec_;
  const OnFolded on_folded_;
  std::mutex mutex_;
  std::map<ProcessKey, std::int64_t> commands_;
  std::map<std::pair<std::int64_t, std::string>, Budget> budgets_;
  std::int64_t last_command_ = 0;
  pid_t first_pid_ = 0;
};

}  // namespace cordon
