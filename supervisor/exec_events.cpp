#include "supervisor/exec_events.h"

#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "audit/redact.h"
#include "base/path.h"
#include "supervisor/agent_scripts.h"
#include "supervisor/service.h"
#include "supervisor/traps/exec_log.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestPrelude = 256;  // codex puts over 16 KiB before each command
constexpr std::size_t kMostPreludes = 256;

class ExecEvents : public Service {
 public:
  explicit ExecEvents(const Session& session)
      : log_(session.log),
        workspace_(session.policy.workspace),
        agent_(base_name(session.policy.argv.at(0))),
        execs_(std::bind_front(&ExecEvents::started, this), std::bind_front(&ExecEvents::folded, this)) {}

  void prepare_command(SandboxLaunch& /*launch*/, SandboxServices& services) override { services.exec_log = &execs_; }
  // It finishes after every service that changes files.
  void finish(RunOutcome& /*outcome*/) override {
    execs_.flush();
    log_.settle_changes(workspace_);
  }

  std::vector<std::function<void(const std::string&)>> listeners;

 private:
  void started(const Exec& exec) {
    Event event("exec");
    event.text("path", exec.path).text("cwd", exec.cwd).number("pid", exec.pid).number("parent", exec.parent);
    if (exec.command != 0) event.number("command", exec.command);
    Strings argv = exec.argv;
    bool truncated = exec.truncated;
    if (const auto index = find_shell_script(argv)) {
      const bool follows_prelude = !exec.starts_command && take_prelude(exec);
      AgentScript script = follows_prelude ? AgentScript{argv[*index]} : read_agent_script(agent_, argv[*index]);
      if (exec.starts_command && script.kind == AgentScript::Kind::prelude) {
        note_prelude(exec);
        truncated = truncated || script.text.size() > kLongestPrelude;
        argv[*index] = script.text = script.text.substr(0, kLongestPrelude);
      }
      const std::string redacted = redact_argv({"sh", "-c", script.text}).back();
      // Inside the agent's quotes a secret would not be recognised.
      if (redacted != script.text) argv[*index] = redacted;
      if ((exec.starts_command || follows_prelude) && script.kind == AgentScript::Kind::command) {
        event.text("script", redacted);
        for (const auto& listener : listeners) listener(redacted);
      }
    }
    if (truncated) event.flag("truncated", true);
    log_.record(event.argv("argv", argv));
  }

  void note_prelude(const Exec& exec) {
    const std::lock_guard lock(mutex_);
    if (preludes_.size() == kMostPreludes) preludes_.erase(preludes_.begin());
    preludes_.emplace(exec.command, exec.pid);
  }

  bool take_prelude(const Exec& exec) {
    const std::lock_guard lock(mutex_);
    return preludes_.erase({exec.command, exec.pid}) > 0;
  }

  void folded(const std::string& path, std::int64_t command, std::int64_t count) {
    Event event("exec");
    event.text("path", path);
    if (command != 0) event.number("command", command);
    log_.record(event.flag("folded", true).number("count", count));
  }

  RunLog& log_;
  const std::string& workspace_;
  const std::string agent_;
  std::mutex mutex_;
  std::set<std::pair<std::int64_t, pid_t>> preludes_;  // by command
  ExecLog execs_;
};

}  // namespace

std::unique_ptr<Service> start_exec_events(Session& session) {
  return std::make_unique<ExecEvents>(session);
}

void on_command(const Session& session, std::function<void(const std::string&)> listener) {
  if (session.policy.tier == Tier::sandbox) session.service<ExecEvents>().listeners.push_back(std::move(listener));
}

}  // namespace cordon
