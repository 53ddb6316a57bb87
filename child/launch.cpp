#include "child/launch.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/channel.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "child/filter_store.h"
#include "child/keeper.h"
#include "child/kernel_abi.h"
#include "child/ruleset.h"

namespace cordon {
namespace {

void restore_signals(const ProcessState& state) {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    action.sa_handler = sigismember(&state.ignored_signals, signal) == 1 ? SIG_IGN : SIG_DFL;
    ::sigaction(signal, &action, nullptr);
  }
  ::sigprocmask(SIG_SETMASK, &state.blocked_signals, nullptr);
}

}  // namespace

ProcessState ProcessState::capture(bool every_fd) {
  ProcessState state;
  for (const int fd : inherited_fds()) {
    const auto status = status_of(fd);
    // Pipes carry process substitution and make's job slots. A file, directory or socket would be a way out.
    if (status && (fd <= STDERR_FILENO || every_fd || S_ISFIFO(status->st_mode))) state.fds.push_back({fd, fd});
  }
  ::sigprocmask(SIG_SETMASK, nullptr, &state.blocked_signals);
  sigemptyset(&state.ignored_signals);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      sigaddset(&state.ignored_signals, signal);
  }
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  state.limits.push_back({RLIMIT_NOFILE, files});
  state.umask = ::umask(077);
  ::umask(state.umask);
  return state;
}

std::vector<int> ProcessState::standard_streams() const {
  std::vector<int> streams;
  for (const FdMapping& mapping : fds) {
    if (mapping.to <= STDERR_FILENO) streams.push_back(mapping.from);
  }
  return streams;
}

bool drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> held{};
  if (::syscall(SYS_capget, &header, held.data()) != 0) return false;
  if ((held[0].effective & CAP_TO_MASK(CAP_SETPCAP)) != 0) {
    for (unsigned long capability = 0; ::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; ++capability) {
    }
  }
  held = {};
  // no_new_privs keeps root from regaining them at exec.
  return ::syscall(SYS_capset, &header, held.data()) == 0 && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

LaunchPlan::LaunchPlan(std::string executable, Strings argv, const Environment& environment, std::string cwd,
                       ProcessState state)
    : executable_(std::move(executable)),
      argv_(std::move(argv)),
      environment_(environment_entries(environment)),
      cwd_(std::move(cwd)),
      state_(std::move(state)),
      argv_pointers_(pointer_array(argv_)),
      shell_pointers_(argv_pointers_),
      environment_pointers_(pointer_array(environment_)),
      lifted_fds_(state_.fds.size()) {
  shell_pointers_[0] = executable_.data();
  shell_pointers_.insert(shell_pointers_.begin(), const_cast<char*>("/bin/sh"));
}

void LaunchPlan::confine(const Plan& plan, int library) {
  ruleset_ = sandbox_ruleset(plan, state_.standard_streams(), executable_fd, library);
  const std::span<const sock_filter> filter = filter_for(plan);
  filter_.assign(filter.begin(), filter.end());
  wants_listener_ = plan.supervised;
}

bool LaunchPlan::lead_session() const {
  return state_.controlling_terminal < 0 ||
         (::setsid() >= 0 && ::ioctl(state_.controlling_terminal, TIOCSCTTY, 0) == 0);
}

bool LaunchPlan::join_session() const {
  if (state_.cgroup_procs >= 0 && ::write(state_.cgroup_procs, "0", 1) != 1) return false;
  if (state_.controlling_terminal >= 0)
    return ::setpgid(0, 0) == 0 && ::tcsetpgrp(state_.controlling_terminal, ::getpgrp()) == 0;
  // A group in another session cannot be joined; a session of its own then keeps the wrong terminal's signals away.
  return state_.process_group == 0 || ::setpgid(0, state_.process_group) == 0 || ::setsid() >= 0;
}

bool LaunchPlan::install_filter(int channel) {
  const sock_fprog program{static_cast<unsigned short>(filter_.size()), filter_.data()};
  const unsigned long flags =
      wants_listener_ ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
  const int result = static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
  if (result < 0 || !wants_listener_) return result >= 0;
  const Fd listener(result);
  return send_report(channel, {.kind = KeeperReport::Kind::listener}, listener.get());
}

bool LaunchPlan::arrange_descriptors(int& channel, int& program) {
  int above_targets = STDERR_FILENO + 1;
  // One that keeps its number stays where it is: a shell puts a pipe just below the limit, with no room above.
  const auto moves = [](const FdMapping& mapping) { return mapping.from != mapping.to; };
  for (const FdMapping& mapping : state_.fds) {
    if (moves(mapping)) above_targets = std::max(above_targets, mapping.to + 1);
  }
  const auto lift = [above_targets](int& fd) {
    return fd < 0 || (fd = ::fcntl(fd, F_DUPFD_CLOEXEC, above_targets)) >= 0;
  };
  if (!lift(channel) || !lift(program)) return false;
  for (std::size_t i = 0; i < state_.fds.size(); ++i) {
    lifted_fds_[i] = state_.fds[i].from;
    if (moves(state_.fds[i]) && !lift(lifted_fds_[i])) return false;
  }
  if (::close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) != 0) return false;
  for (std::size_t i = 0; i < state_.fds.size(); ++i) {
    const int to = state_.fds[i].to;
    if ((moves(state_.fds[i]) ? ::dup2(lifted_fds_[i], to) : ::fcntl(to, F_SETFD, 0)) < 0) return false;
  }
  return true;
}

LaunchFailure LaunchPlan::execute(int& channel) {
  int program = executable_fd;
  const bool confined = !filter_.empty();
  if (!join_session()) return {LaunchStep::session, errno};
  if (!cwd_.empty() && ::chdir(cwd_.c_str()) != 0) return {LaunchStep::directory, errno};
  if (state_.niceness) ::setpriority(PRIO_PROCESS, 0, *state_.niceness);
  if (confined && !(drop_capabilities() && enter_ruleset(ruleset_.get()))) return {LaunchStep::landlock, errno};
  if (confined && !install_filter(channel)) return {LaunchStep::seccomp, errno};
  if (!arrange_descriptors(channel, program)) return {LaunchStep::descriptors, errno};
  for (const auto& [resource, limit] : state_.limits) {
    if (::syscall(SYS_prlimit64, 0, resource, &limit, nullptr) != 0) return {LaunchStep::limits, errno};
  }
  ::umask(state_.umask);
  restore_signals(state_);
  if (program >= 0) {
    ::syscall(SYS_execveat, program, "", argv_pointers_.data(), environment_pointers_.data(), AT_EMPTY_PATH);
  } else {
    ::execve(executable_.c_str(), argv_pointers_.data(), environment_pointers_.data());
    // As a shell does, for a script with no #! line.
    if (errno == ENOEXEC) ::execve(shell_pointers_[0], shell_pointers_.data(), environment_pointers_.data());
  }
  return {LaunchStep::exec, errno};
}

Error LaunchPlan::describe(LaunchFailure failure) const {
  const std::string cause = errno_text(failure.error);
  if (failure.step == LaunchStep::exec && failure.error == ENOENT) {
    return {"command-not-found", "cannot execute " + executable_ + ": it, or its interpreter, is missing",
            "check the path and its #! line", kExitNotFound};
  }
  if (failure.step == LaunchStep::exec) {
    return {"not-executable", "cannot execute " + executable_ + ": " + cause,
            "it and its interpreter must be readable: ask `cordon why --path " + shell_word(executable_) + "`",
            kExitDenied};
  }
  constexpr std::array kSteps{"join its session or cgroup", "take its resource limits",
                              "enter its directory",        "enter Landlock",
                              "install its seccomp filter", "arrange its descriptors"};
  return {"launch-failed",
          std::string("the command could not ") + kSteps.at(static_cast<std::size_t>(failure.step)) + ": " + cause,
          failure.error == E2BIG ? "too many sandboxes are nested" : "run `cordon doctor` to check this host"};
}

}  // namespace cordon
