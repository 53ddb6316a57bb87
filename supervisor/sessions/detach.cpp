#include "supervisor/sessions/detach.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/channel.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "supervisor/sessions/control_socket.h"
#include "supervisor/terminal/user_terminal.h"

namespace cordon {
namespace {

// For when the supervisor has died with the command's modes in force.
constexpr std::string_view kResetScreen =
    "\x18\x1b[<16u\x1b[?1047l\x1b[<16u\x1b[>4m\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l"
    "\x1b[?2004l\x1b[?2026l\x1b[?7h\x1b[?25h\x1b[m";

void let_streams_go() {
  const Fd nothing = open_path("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing.get(), stream);
}

Fd watch_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP}) sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Fd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

// The supervisor's parting message; empty if it has died.
std::optional<AttachNews> stay_attached(int control, int signals) {
  std::array<pollfd, 2> sources{{{control, POLLIN, 0}, {signals, POLLIN, 0}}};
  while (::poll(sources.data(), sources.size(), -1) < 0 || sources[0].revents == 0) {
    signalfd_siginfo info{};
    if (sources[1].revents != 0 && ::read(signals, &info, sizeof info) > 0)
      AttachNews{info.ssi_signo == SIGWINCH ? AttachNews::resize : AttachNews::detach}.send(control);
  }
  try {
    return AttachNews::parse(receive_reply(control));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

int run_detached(const std::function<int(const OnLaunch&)>& run, const OnLaunch& on_detached) {
  Channel news = make_channel();
  const pid_t child = ::fork();
  if (child < 0) throw_errno("out-of-resources", "start a process");
  if (child == 0) {
    news.ours.reset();
    ::setsid();
    return run([&news](const std::string& id) {
      let_streams_go();
      send_packet(news.theirs.get(), id);
    });
  }
  news.theirs.reset();
  const std::optional<Packet> launched = receive_packet(news.ours.get(), 256);
  if (!launched) {
    int status = 0;
    return ::waitpid(child, &status, 0) == child ? exit_status_of(status) : kExitRefused;
  }
  on_detached(launched->bytes);
  return 0;
}

SessionInfo find_detached(const SessionStore& store, const std::optional<std::string>& wanted) {
  std::vector<SessionInfo> sessions = wanted ? std::vector{store.find(*wanted)} : store.list();
  if (!wanted)
    std::erase_if(sessions, [](const SessionInfo& session) { return !session.running || !session.detached; });
  if (sessions.empty()) throw Error("no-such-run", "no detached run is going on", "see `cordon ps --all`", 1);
  if (sessions.size() > 1)
    throw Error("ambiguous-run", "several detached runs are going on", "name one; see `cordon ps`", 1);
  const SessionInfo& session = sessions.front();
  if (!session.running) throw Error("run-ended", "that run has ended", "see `cordon logs " + session.id + "`", 1);
  if (!session.detached)
    throw Error("not-detached", "that run has a terminal of its own",
                "only a run started with --detached can be attached", 1);
  return session;
}

std::optional<int> attach_terminal(const SessionStore& store, const std::string& id, const std::string& label,
                                   const std::function<void()>& on_ready) {
  const Fd terminal = ::isatty(STDIN_FILENO) != 0 ? open_user_terminal() : Fd();
  termios usual{};
  // In the background, setting the modes stops this process until it is in the foreground.
  if (::tcdrain(terminal.get()) != 0 || ::tcgetattr(terminal.get(), &usual) != 0)
    throw Error("no-terminal", "attaching needs a terminal",
                "to watch the output, use `cordon logs --follow " + label + "`", 1);
  const Fd signals = watch_signals();
  const Fd control = connect_control(store, id);
  if (!control) throw Error("run-ended", "that run has ended", "see `cordon logs " + label + "`", 1);
  on_ready();
  call_control(control.get(), {"attach"}, std::array{terminal.get()});
  const std::optional<AttachNews> parting = stay_attached(control.get(), signals.get());
  ::tcsetattr(terminal.get(), TCSANOW, &usual);
  if (!parting) {
    write_all(terminal.get(), std::string(kResetScreen) + "\n");
    throw Error("run-killed", "the run's supervisor was killed", "see `cordon logs " + label + "`");
  }
  return parting->kind == AttachNews::ended ? std::optional(parting->exit_status) : std::nullopt;
}

void detach_terminal(const SessionStore& store, const std::string& id) {
  call_control(connect_control(store, id).get(), {"detach"});
}

}  // namespace cordon
