// Stands between an editor and an agent that speaks ACP on its standard streams.
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <thread>
#include <utility>

#include "base/channel.h"
#include "base/confine.h"
#include "base/error.h"
#include "base/file.h"
#include "supervisor/acp.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

constexpr std::size_t kReadSize = std::size_t{64} << 10;
constexpr std::size_t kMostWaiting = std::size_t{1} << 20;
constexpr std::size_t kLongestShownMethod = 100;
constexpr int kLastWordsMilliseconds = 2000;

// One direction.
struct Flow {
  int from = -1;  // negative once it has ended
  int to = -1;    // likewise
  std::string line;
  bool too_long = false;
  std::string waiting;

  void read(const auto& on_line) {
    std::string piece(kReadSize, '\0');
    const ssize_t got = ::read(from, piece.data(), piece.size());
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) from = -1;
    piece.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    for (std::string_view rest = piece; !rest.empty();) {
      const std::size_t end = rest.find('\n');
      too_long = too_long || line.size() > kLongestAcpMessage;
      if (!too_long) line += rest.substr(0, end);
      if (end == std::string_view::npos) return;
      if (!std::exchange(too_long, false)) on_line(line);
      line.clear();
      rest.remove_prefix(end + 1);
    }
  }

  // The editor's descriptor may block, and a write of PIPE_BUF bytes after poll does not.
  void write() {
    std::size_t done = 0;
    for (pollfd ready{to, POLLOUT, 0}; done < waiting.size() && to >= 0 && ::poll(&ready, 1, 0) == 1;) {
      const ssize_t sent = ::write(to, waiting.data() + done, std::min<std::size_t>(waiting.size() - done, PIPE_BUF));
      if (sent < 0 && errno != EAGAIN && errno != EINTR) to = -1;
      done += static_cast<std::size_t>(std::max<ssize_t>(sent, 0));
    }
    waiting.erase(0, done);
  }
};

class EditorFilter : public Service {
 public:
  explicit EditorFilter(Session& session) : session_(session) {}
  EditorFilter(const EditorFilter&) = delete;
  EditorFilter& operator=(const EditorFilter&) = delete;
  ~EditorFilter() override { join(); }

  void prepare_command(SandboxLaunch& launch, SandboxServices& /*services*/) override {
    const auto editors = status_of(STDOUT_FILENO);
    for (FdMapping& mapping : launch.process.fds) {
      const auto status = status_of(mapping.from);
      if (mapping.to == STDIN_FILENO) {
        mapping.from = input_.read.get();
      } else if (mapping.to == STDOUT_FILENO || (editors && status && same_file(*editors, *status))) {
        mapping.from = output_.write.get();  // as after 2>&1
      }
    }
    thread_ = std::thread([this] { relay(); });
  }

  void stop() override { join(); }

 private:
  void join() {
    ::eventfd_write(ended_.get(), 1);
    if (thread_.joinable()) thread_.join();
  }

  void from_agent(std::string_view line) {
    const AcpVerdict verdict = acp_for_editor(line);
    outward_.waiting += verdict.for_editor;
    if (inward_.waiting.size() < kLongestAcpMessage) inward_.waiting += verdict.for_agent;
    if (verdict.for_agent.empty()) return;
    const Verdict refusal{.rule = Rule::outside_process, .reason = "the editor would act outside the sandbox"};
    session_.log.refused(session_.policy.name,
                         {Operation::request("ACP"), verdict.refused.substr(0, kLongestShownMethod), refusal}, 0);
  }

  void relay() {
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    try {
      confine_thread();
      for (bool ended = false; outward_.to >= 0 && turn(ended);) {
      }
    } catch (const std::exception& error) {
      write_all(STDERR_FILENO, std::string("cordon: the editor's stream failed: ") + error.what() + "\n");
    }
    input_.write.reset();
    output_.read.reset();
  }

  // False once the agent has ended, and all that it said has been passed on.
  bool turn(bool& ended) {
    const auto readable = [](const Flow& flow) {
      return pollfd{flow.waiting.size() < kMostWaiting ? flow.from : -1, POLLIN, 0};
    };
    const auto writable = [](const Flow& flow) { return pollfd{flow.waiting.empty() ? -1 : flow.to, POLLOUT, 0}; };
    if (ended) inward_ = {};
    std::array fds{readable(inward_), readable(outward_), writable(inward_), writable(outward_),
                   pollfd{ended ? -1 : ended_.get(), POLLIN, 0}};
    if (::poll(fds.data(), fds.size(), !ended ? -1 : outward_.waiting.empty() ? 0 : kLastWordsMilliseconds) == 0)
      return false;
    if (fds[0].revents != 0) inward_.read([this](std::string_view line) { inward_.waiting += acp_for_agent(line); });
    if (fds[1].revents != 0) outward_.read([this](std::string_view line) { from_agent(line); });
    inward_.write();
    outward_.write();
    if (inward_.from < 0 && inward_.waiting.empty()) {
      inward_.to = -1;
      input_.write.reset();
    }
    ended = ended || fds[4].revents != 0;
    return true;
  }

  Session& session_;
  Pipe input_ = make_pipe();
  Pipe output_ = make_pipe();
  Fd ended_{::eventfd(0, EFD_CLOEXEC)};
  Flow inward_{STDIN_FILENO, input_.write.get()};
  Flow outward_{output_.read.get(), STDOUT_FILENO};
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Service> start_editor_filter(Session& session) {
  return session.policy.acp ? std::make_unique<EditorFilter>(session) : nullptr;
}

}  // namespace cordon
