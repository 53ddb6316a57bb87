#pragma once

#include <termios.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/fd.h"
#include "child/launch.h"

// The keeper is a small process between the supervisor and the command. Orphans fall to it, so a process belongs
// to a sandbox exactly if it descends from that sandbox's keeper; and it ends them all even if the supervisor is
// killed. Once the command is launched, it wipes the memory that it inherited.
namespace cordon {

struct KeeperReport {
  enum class Kind : std::uint8_t {
    listener,  // carries the descriptor
    failed,    // `value` is an errno
    started,   // `value` is the command's pid
    stopped,   // `value` is the signal
    exited,    // `value` is the exit status, in the shell's form
  };
  Kind kind = Kind::failed;
  LaunchStep step = LaunchStep::exec;
  int value = 0;
  int signal = 0;  // what killed the command, if anything
};

struct KeeperOrder {
  enum class Kind : std::uint8_t {
    signal,  // to the command
    resume,  // SIGCONT, if the command is still stopped
    end,     // kill everything
  };
  Kind kind = Kind::end;
  int signal = 0;
};

// In memory that the supervisor shares with the keeper: how to put a terminal right if the supervisor dies.
struct TerminalRescue {
  int fd = -1;
  std::atomic<bool> armed = false;
  termios usual{};
  termios raw{};
  std::array<char, 512> text{};
  std::size_t length = 0;
};

struct KeeperOptions {
  bool wait_for_all = false;     // leave other processes running when the command ends
  bool wake_supervisor = false;  // the supervisor stops when the command does
  Strings temp_dirs;             // directories to remove if the supervisor dies
  const TerminalRescue* terminal = nullptr;
};

// `cordon kSweepCommand DIR...` removes directories. The keeper may not allocate, so it executes this.
inline constexpr const char* kSweepCommand = "__sweep";

// Not "cordon", so that `pkill -9 cordon` leaves the keeper to clean up.
inline constexpr const char* kKeeperName = "sandbox-keeper";

// Forks the keeper, which launches `plan`. It closes `channel` when no process of the sandbox is left.
pid_t start_keeper(LaunchPlan& plan, const KeeperOptions& options, int channel);

// Async-signal-safe.
bool send_report(int channel, const KeeperReport& report, int fd = -1);
std::optional<KeeperReport> receive_report(int channel, Fd& attached);
void send_order(int channel, const KeeperOrder& order);

// Kills and reaps every descendant of this subreaper. Async-signal-safe.
void kill_descendants();

}  // namespace cordon
