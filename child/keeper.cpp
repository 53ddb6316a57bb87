#include "child/keeper.h"

#include <alloca.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/channel.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "child/wipe_memory.h"

namespace cordon {
namespace {

using Kind = KeeperReport::Kind;

#ifdef CORDON_THREAD_SANITIZER
constexpr bool kThreadSanitizer = true;
#else
constexpr bool kThreadSanitizer = false;
#endif

// A sanitizer needs its own memory, and a stack that it knows.
#ifdef CORDON_SANITIZED
constexpr bool kWipesMemory = false;
#else
constexpr bool kWipesMemory = true;
#endif

constexpr std::size_t kStackBytes = std::size_t{1} << 20;

template <typename Message>
std::string_view bytes_of(const Message& message) {
  return {reinterpret_cast<const char*>(&message), sizeof message};
}

void kill_children() {
  const Fd list(::open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> buffer;
  pid_t pid = 0;
  for (ssize_t got = 0; (got = ::read(list.get(), buffer.data(), buffer.size())) > 0;) {
    for (const char c : std::string_view(buffer.data(), static_cast<std::size_t>(got))) {
      if (c != ' ') {
        pid = pid * 10 + (c - '0');
      } else if (pid > 0) {
        ::kill(std::exchange(pid, 0), SIGKILL);
      }
    }
  }
}

// In a function of its own, so that the child runs on stack that the keeper is not using.
[[gnu::noinline, noreturn]] void become_command(LaunchPlan& plan, int channel, pid_t job) {
  if (job > 0) ::setpgid(0, job);
  const LaunchFailure failure = plan.execute(channel);
  send_report(channel, {Kind::failed, failure.step, failure.error});
  ::_exit(kExitRefused);
}

[[gnu::noinline]] pid_t spawn_command(LaunchPlan& plan, int channel) {
  // The command belongs in the supervisor's job. The keeper steps out while it waits, lest both be killed together,
  // and back in for an instant because a group's leader cannot start a session.
  const pid_t job = ::getpgrp() == ::getpid() ? 0 : ::getpgrp();
  if (job > 0) ::setpgid(0, 0);
  // ThreadSanitizer turns vfork into fork, so there the wait for the exec is made by hand.
  std::array<int, 2> gate{-1, -1};
  const bool gated = kThreadSanitizer && ::pipe2(gate.data(), O_CLOEXEC) == 0;
  const pid_t pid = ::vfork();
  if (pid == 0) become_command(plan, channel, job);
  if (gated && ::close(gate[1]) == 0) wait_readable(gate[0], -1);
  if (job > 0) ::setpgid(0, job);
  return pid;
}

void close_all_but(int one, int other) {
  unsigned next = 0;
  for (const int kept : {std::min(one, other), std::max(one, other)}) {
    if (kept < 0) continue;
    if (static_cast<unsigned>(kept) > next) ::close_range(next, static_cast<unsigned>(kept) - 1, 0);
    next = static_cast<unsigned>(kept) + 1;
  }
  ::close_range(next, ~0U, 0);
}

void rescue_terminal(const TerminalRescue& rescue) {
  termios now{};
  if (!rescue.armed || ::tcgetattr(rescue.fd, &now) != 0) return;
  // A shell that has noticed the death first has set modes of its own.
  if (now.c_lflag == rescue.raw.c_lflag && now.c_iflag == rescue.raw.c_iflag)
    ::tcsetattr(rescue.fd, TCSANOW, &rescue.usual);
  write_all(rescue.fd, {rescue.text.data(), rescue.length});
}

class Keeper {
 public:
  Keeper(const KeeperOptions& options, int channel, pid_t command, pid_t supervisor)
      : wait_for_all_(options.wait_for_all),
        wake_supervisor_(options.wake_supervisor),
        channel_(channel),
        command_(command),
        supervisor_(supervisor) {}

  // False if the supervisor has died.
  bool serve() {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    const Fd signals(::signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK));
    std::array<pollfd, 2> sources{{{channel_, POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    while (reap()) {
      ::poll(sources.data(), sources.size(), signals ? -1 : 50);
      signalfd_siginfo ignored{};
      while (::read(signals.get(), &ignored, sizeof ignored) > 0) {
      }
      if (sources[0].revents == 0) continue;
      KeeperOrder order;
      if (::recv(channel_, &order, sizeof order, 0) != sizeof order) return false;
      if (!obey(order)) break;
    }
    return ended_by_order_ || await_farewell();
  }

 private:
  // The supervisor may be dying at this very moment, so only its word shows that it will clean up.
  bool await_farewell() const {
    kill_descendants();
    ::shutdown(channel_, SHUT_WR);
    KeeperOrder order;
    while (::recv(channel_, &order, sizeof order, 0) == sizeof order) {
      if (order.kind == KeeperOrder::Kind::end) return true;
    }
    return false;
  }

  // False when it is time to end.
  bool reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0) {
      if (pid != command_) continue;
      if (stopped_ && wake_supervisor_) ::kill(supervisor_, SIGCONT);
      stopped_ = WIFSTOPPED(status);
      if (stopped_) send_report(channel_, {.kind = Kind::stopped, .value = WSTOPSIG(status)});
      if (stopped_ || WIFCONTINUED(status)) continue;
      command_ = 0;
      send_report(channel_, {.kind = Kind::exited,
                             .value = exit_status_of(status),
                             .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0});
    }
    return pid == 0 && (command_ != 0 || wait_for_all_);
  }

  bool obey(const KeeperOrder& order) {
    ended_by_order_ = order.kind == KeeperOrder::Kind::end;
    if (!reap()) return false;
    if (command_ == 0) return order.kind == KeeperOrder::Kind::resume;
    if (order.kind == KeeperOrder::Kind::signal) ::kill(command_, order.signal);
    if (order.kind == KeeperOrder::Kind::resume && stopped_) {
      const pid_t group = ::getpgid(command_);
      ::kill(group == command_ ? -group : command_, SIGCONT);
    }
    if (order.kind != KeeperOrder::Kind::end) return true;
    send_report(channel_, {.kind = Kind::exited, .value = 128 + SIGKILL, .signal = SIGKILL});
    return false;
  }

  bool wait_for_all_;
  bool wake_supervisor_;
  int channel_;
  pid_t command_;
  pid_t supervisor_;
  bool stopped_ = false;
  bool ended_by_order_ = false;
};

struct KeeperStart {
  LaunchPlan& plan;
  const KeeperOptions& options;
  int channel;
  Strings sweep_argv;
  bool wipes_memory;
};

[[noreturn]] int run_keeper(void* argument) {
  auto& [plan, options, given_channel, sweep_words, wipes] = *static_cast<KeeperStart*>(argument);
  const int channel = given_channel;
  const pid_t supervisor = ::getppid();
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_NAME, kKeeperName);
  if (!plan.lead_session()) {
    send_report(channel, {Kind::failed, LaunchStep::session, errno});
    ::_exit(1);
  }
  const pid_t command = spawn_command(plan, channel);
  if (command < 0) {
    send_report(channel, {Kind::failed, LaunchStep::limits, errno});
    ::_exit(1);
  }
  // A session of its own: a signal to the job does not end it, and it does not keep an orphaned job stoppable.
  ::setsid();
  close_all_but(channel, options.terminal != nullptr ? options.terminal->fd : -1);
  send_report(channel, {.kind = Kind::started, .value = command});

  // The keeper began as a copy of the supervisor, keys and all. What it still needs moves to its stack.
  Keeper keeper(options, channel, command, supervisor);
  const TerminalRescue* terminal = options.terminal;
  const bool has_temp_dirs = !options.temp_dirs.empty();
  auto** sweep_argv = static_cast<char**>(alloca((sweep_words.size() + 1) * sizeof(char*)));
  for (std::size_t i = 0; i < sweep_words.size(); ++i) sweep_argv[i] = strdupa(sweep_words[i].c_str());
  sweep_argv[sweep_words.size()] = nullptr;
  char* title = program_invocation_name;
  if (wipes) {
    wipe_private_memory();
    std::memcpy(title, kKeeperName, std::strlen(kKeeperName));  // for ps
  }

  const bool supervised = keeper.serve();
  if (!supervised && terminal != nullptr) rescue_terminal(*terminal);
  kill_descendants();
  if (!supervised && has_temp_dirs) {
    const std::array<char*, 1> no_environment{};
    ::execve("/proc/self/exe", sweep_argv, no_environment.data());
  }
  // Before the exit, whose unmapping the supervisor need not wait for.
  ::shutdown(channel, SHUT_RDWR);
  ::_exit(0);
}

}  // namespace

pid_t start_keeper(LaunchPlan& plan, const KeeperOptions& options, int channel) {
  KeeperStart start{plan, options, channel, {"cordon", kSweepCommand}, kWipesMemory && survives_wipe()};
  start.sweep_argv.insert(start.sweep_argv.end(), options.temp_dirs.begin(), options.temp_dirs.end());
  // A new stack has no trace of the supervisor's work, and a shared one outlasts the wipe.
  void* stack = ::mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (stack == MAP_FAILED) throw_errno("out-of-resources", "start a process");
  const pid_t pid =
      kWipesMemory ? ::clone(run_keeper, static_cast<char*>(stack) + kStackBytes, SIGCHLD, &start) : ::fork();
  if (pid == 0) run_keeper(&start);
  ::munmap(stack, kStackBytes);
  if (pid < 0) throw_errno("out-of-resources", "start a process");
  return pid;
}

bool send_report(int channel, const KeeperReport& report, int fd) {
  return send_packet(channel, bytes_of(report), std::span(&fd, fd < 0 ? 0 : 1));
}

std::optional<KeeperReport> receive_report(int channel, Fd& attached) {
  std::optional<Packet> packet = receive_packet(channel, sizeof(KeeperReport), 1);
  // An order that the keeper never read makes its closing look like a reset, ahead of its last reports.
  if (!packet && errno == ECONNRESET) packet = receive_packet(channel, sizeof(KeeperReport), 1);
  if (!packet || packet->bytes.size() != sizeof(KeeperReport)) return std::nullopt;
  KeeperReport report;
  std::memcpy(&report, packet->bytes.data(), sizeof report);
  if (!packet->fds.empty()) attached = std::move(packet->fds[0]);
  return report;
}

void send_order(int channel, const KeeperOrder& order) {
  send_packet(channel, bytes_of(order));
}

void kill_descendants() {
  // Each death hands the dead process's children to this one, so the loop reaches every depth.
  while (true) {
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) {
    }
    if (reaped < 0) return;
    kill_children();
    ::poll(nullptr, 0, 1);
  }
}

}  // namespace cordon
