#include "broker/shim.h"

#include <poll.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>

#include <fmt/format.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/message.h"
#include "base/path.h"
#include "broker/shim_protocol.h"
#include "policy/rules/commands.h"

namespace cordon {
namespace {

RunRequest describe_self(const std::string& tool, const Strings& arguments) {
  RunRequest request{.tool = tool, .cwd = current_directory(), .umask = ::umask(0), .arguments = arguments};
  for (char** entry = environ; *entry != nullptr; ++entry) request.environment.emplace_back(*entry);
  for (const int fd : inherited_fds()) {
    if (fd <= kHighestToolFd && request.fd_numbers.size() < kMostPacketFds) request.fd_numbers.push_back(fd);
  }
  sigset_t blocked;
  ::sigprocmask(SIG_SETMASK, nullptr, &blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    const std::uint64_t bit = std::uint64_t{1} << (signal - 1);
    if (sigismember(&blocked, signal) == 1) request.blocked_signals |= bit;
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) request.ignored_signals |= bit;
  }
  return request;
}

// So that the parent sees what it would have seen of the tool: a death or a stop by this very signal.
void take_default_action(int signal) {
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  ::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &one, nullptr);
  ::sigprocmask(SIG_BLOCK, &one, nullptr);
}

}  // namespace

void install_shims(const std::string& directory, const Strings& names) {
  if (names.empty()) return;
  const std::string self = canonical_path("/proc/self/exe");
  make_directories(directory);
  replace_file(join_path(parent_path(directory), kBashStartFile),
               fmt::format("case :$PATH: in *:{0}:*) ;; *) PATH={0}:$PATH ;; esac\n", shell_word(directory)));
  for (const std::string& name : names) {
    if (::symlink(self.c_str(), join_path(directory, name).c_str()) != 0 && errno != EEXIST) {
      throw_errno("shim-not-created", "create the shim for " + name);
    }
  }
}

std::optional<std::string> shim_name() {
  const std::string path = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  if (base_name(path) == "cordon" || !read_link(path)) return std::nullopt;
  for (const std::string& link :
       trace_path(path.starts_with('/') ? path : join_path(current_directory(), path)).links) {
    if (parent_path(link).ends_with("/public/bin") && base_name(link) != "cordon") return std::string(base_name(link));
  }
  return std::nullopt;
}

int run_shim(const std::string& tool, const Strings& arguments) {
  const RunRequest request = describe_self(tool, arguments);
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  const Fd signals(::signalfd(-1, &all, SFD_CLOEXEC));
  const Fd channel = connect_to_supervisor();
  if (!channel || !send_message(channel.get(), request.to_fields(), request.fd_numbers)) {
    throw Error("no-supervisor", "cannot ask cordon to run " + tool + ": " + errno_text(errno),
                "a shim works only inside the run that made it", kExitDenied);
  }
  // The tool has its own copies now. Ours would keep a pipe from ending when the tool closes it.
  for (const int fd : request.fd_numbers) {
    if (fd != STDERR_FILENO) ::close(fd);
  }
  while (true) {
    std::array<pollfd, 2> sources{{{channel.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    ::poll(sources.data(), sources.size(), -1);
    if (signalfd_siginfo info{}; sources[1].revents != 0 && ::read(signals.get(), &info, sizeof info) > 0) {
      send_message(channel.get(), ShimSignal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL}.to_fields());
    }
    if (sources[0].revents == 0) continue;
    const ToolReport report = ToolReport::from_fields(receive_reply(channel.get()));
    if (report.signal != 0) take_default_action(report.signal);
    if (!report.stopped) return report.status;
  }
}

}  // namespace cordon
