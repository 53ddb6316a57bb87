#include "supervisor/session.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <ranges>

#include "audit/export/outbox.h"
#include "base/path.h"
#include "policy/build/policy_json.h"
#include "policy/build/rights.h"
#include "proxy/proxy.h"
#include "supervisor/export/sender.h"
#include "supervisor/main_loop.h"
#include "supervisor/request.h"

namespace cordon {
namespace {

void prepare_process() {
  raise_descriptor_limit();  // the command gets the original back
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::mallopt(M_ARENA_MAX, 1);
  ::umask(077);
}

// Members are destroyed in reverse order, so that nothing goes while something that uses it still runs.
class Supervisor {
 public:
  explicit Supervisor(const PreparedRun& run) : run_(run) {}

  // Only an unexpected exception leaves anything for this to do.
  ~Supervisor() {
    sandbox_.reset();
    for (auto* services = session_ ? &session_->services : nullptr; services != nullptr && !services->empty();
         services->pop_back())
      services->back()->stop();
  }

  void start(RunObserver& observer) {
    const RunOptions& options = run_.options;
    const Strings warnings = start_limits();
    start_sender(run_.host, run_.id);  // after the limits, which need a cgroup that holds nothing else
    SessionControl& control = control_.emplace(
        policy_, run_.host,
        ControlOptions{options.name.value_or(""), options.detached, run_.project, options.prompt_words}, run_.id,
        limiter_ ? limiter_->cgroup() : "", log_);
    session_.reset(new Session{run_, process_, log_, control});
    control.on_request = std::bind_front(serve_owner, std::ref(*session_));
    start_services(*session_);
    observer.on_start(run_);
    for (const std::string& warning : warnings) observer.on_warning(warning);
    launch(*session_);
  }

  void wait_for_end() {
    const LoopEnding ending = run_main_loop(*sandbox_, jobs_, session_->control,
                                            {run_.options.detached, run_.options.limits.time, abandon_event_.get()});
    outcome.exit_status = ending.exit_status;
    if (ending.timed_out) outcome.limits_reached.push_back(Limit::time);
    if (!sandbox_->command_has_ended()) abandon("its keeper process was killed");
  }

  void finish(const std::function<std::string(RunOutcome&)>& last_words) {
    const bool launched = sandbox_ != nullptr;
    if (control_) outcome.warnings = control_->stop_asking();
    sandbox_.reset();
    std::vector<std::unique_ptr<Service>> none;
    auto& services = session_ ? session_->services : none;
    for (const std::unique_ptr<Service>& service : std::views::reverse(services)) service->stop();
    // Processes fall to the supervisor only if a keeper was killed.
    if (launch_tried_) kill_descendants();
    const Strings limits = finish_limits();
    for (; !services.empty(); services.pop_back()) services.back()->finish(outcome);
    if (const std::lock_guard lock(abandon_mutex_); !abandoned_.empty()) {
      outcome.warnings.push_back("the run was stopped: " + abandoned_);
      outcome.exit_status = kExitRefused;
    }
    outcome.id = run_.id;
    outcome.findings = log_.findings();
    outcome.recorded = recorder_ != nullptr;
    for (std::string& warning : recorder_ ? recorder_->finish(outcome.exit_status) : Strings{})
      outcome.warnings.push_back(std::move(warning));
    if (launched)
      session_->control.finish(outcome.exit_status, limits, run_.options.detached ? last_words(outcome) : "");
  }

  RunOutcome outcome;

 private:
  std::unique_ptr<Recorder> begin() {
    prepare_process();
    if (!run_.options.audit) return nullptr;
    return start_record(run_, policy_json_text(policy_, run_.assessment.abilities, run_.assessment.guarantees),
                        [this](const std::string& cause) { abandon("the record cannot be written: " + cause); });
  }

  // From any thread: ends the run with status 125.
  void abandon(const std::string& cause) {
    const std::lock_guard lock(abandon_mutex_);
    if (abandoned_.empty()) abandoned_ = cause;
    ::eventfd_write(abandon_event_.get(), 1);
  }

  // Returns what the user should be warned of.
  Strings start_limits() {
    const Limits& limits = run_.options.limits;
    if (!limits.needs_cgroup()) return {};
    const auto can_leave = [this](const std::string& path) {
      return policy_.confined() && anyone_writes(policy_, path);
    };
    limiter_.emplace(limits, policy_.waivers.limits, run_.id, run_.options.detached ? ::getppid() : 0, can_leave);
    limiter_->apply(process_);
    if (!limiter_->cgroup().empty()) return {};
    log_.record(Event("waiver").text("name", "limits"));
    Strings warnings{"waived limits: with no cgroup, each process is limited by itself, and not the run as a whole"};
    if (limits.processes && ::getuid() == 0)
      warnings.emplace_back("--max-processes does not bind root without a cgroup");
    return warnings;
  }

  // Returns the names of those that were reached.
  Strings finish_limits() {
    for (const Limit limit : limiter_ ? limiter_->reached() : std::vector<Limit>{})
      outcome.limits_reached.push_back(limit);
    Strings names;
    for (const Limit limit : outcome.limits_reached)
      log_.record(Event("limit").text("limit", names.emplace_back(limit_name(limit))));
    limiter_.reset();
    return names;
  }

  void launch(const Session& session) {
    SandboxLaunch command{.argv = policy_.argv,
                          .environment = policy_.environment,
                          .process = process_,
                          .keeper = {policy_.keep_processes, true},
                          .cwd = policy_.cwd == run_.host.cwd ? "" : policy_.cwd};
    for (const auto& [name, key] : policy_.secrets)
      command.environment[name] = reveal_secret(key, run_.host, session.writable);
    SandboxServices services = session.equip({&policy_});
    for (const std::unique_ptr<Service>& service : session.services) service->prepare_command(command, services);
    if (const Console* console = session.control.console()) console->connect(command.process, command.keeper);
    launch_tried_ = true;
    sandbox_ = std::make_unique<Sandbox>(session.plans.at(&policy_), std::move(services), std::move(command));
    // Our copy of an inherited pipe would keep it from ending when the command closes its own.
    for (const FdMapping& mapping : process_.fds) {
      if (mapping.from > STDERR_FILENO) ::close(mapping.from);
    }
  }

  const PreparedRun& run_;
  const Policy& policy_ = run_.policy;
  ProcessState process_ = ProcessState::capture(!policy_.confined());
  JobControl jobs_;
  std::mutex abandon_mutex_;
  std::string abandoned_;
  Fd abandon_event_{::eventfd(0, EFD_CLOEXEC)};
  std::unique_ptr<Recorder> recorder_ = begin();
  RunLog log_{recorder_.get()};
  std::optional<ResourceLimiter> limiter_;
  std::optional<SessionControl> control_;
  std::unique_ptr<Session> session_;
  bool launch_tried_ = false;
  std::unique_ptr<Sandbox> sandbox_;
};

}  // namespace

RunOutcome run_session(const PreparedRun& run, RunObserver& observer, const OnLaunch& on_launch,
                       const std::function<std::string(RunOutcome&)>& last_words) {
  Supervisor supervisor(run);
  try {
    supervisor.start(observer);
    if (on_launch) on_launch(run.id);
    supervisor.wait_for_end();
  } catch (const Error& error) {
    supervisor.outcome.exit_status = error.exit_status();
    supervisor.finish(last_words);
    throw;
  }
  supervisor.finish(last_words);
  return std::move(supervisor.outcome);
}

std::unique_ptr<Recorder> start_record(const PreparedRun& run, std::string policy_json,
                                       std::function<void(const std::string& cause)> on_failure) {
  if (!run.options.audit) return nullptr;
  auto recorder =
      Recorder::start({.id = run.id,
                       .state_dir = run.host.state_dir(),
                       .signing_key_file = run.options.audit_key_file,
                       .session_label = run.options.label ? run.options.label : run.options.name,
                       .argv = run.policy.argv,
                       .executable = run.policy.executable.empty() ? "" : canonical_path(run.policy.executable),
                       .cwd = run.policy.cwd,
                       .workspace = run.policy.workspace,
                       .policy_json = std::move(policy_json),
                       .on_failure = std::move(on_failure)});
  if (run.policy.rights && run.policy.rights->exported) Outbox(run.host.state_dir()).add(run.id);
  return recorder;
}

}  // namespace cordon
