#include "supervisor/session.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <algorithm>

#include "audit/write/digest_cache.h"
#include "audit/write/recorder.h"
#include "base/path.h"
#include "broker/shim.h"
#include "policy/build/policy_json.h"
#include "policy/build/why.h"
#include "supervisor/main_loop.h"
#include "supervisor/open_url.h"
#include "supervisor/request_server.h"
#include "supervisor/routine_denials.h"
#include "supervisor/run_directories.h"
#include "supervisor/tool_sandbox.h"

namespace cordon {
namespace {

void prepare_process() {
  // The proxy and the tools need many descriptors; the command gets the original limit back.
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::mallopt(M_ARENA_MAX, 1);
  ::umask(077);
}

void answer_why(const Requester& requester, int channel, const Message& message) {
  const auto question = Question::from_fields(message.fields);
  if (!question) throw Error("bad-request", "the question is malformed", "");
  send_message(channel, AnswerText::of(answer_question(*requester.policy, *question)).to_fields());
}

// Under --watch writes a single file is readable by its inode, which the host may replace.
std::map<std::string, FileId> files_granted_by_inode(const Policy& policy) {
  std::map<std::string, FileId> files;
  for (const Grant& grant : policy.files.grants) {
    if (policy.watch == Watch::all || grant.kind != GrantKind::file || !includes(grant.access, Access::read)) continue;
    const bool in_readable_tree = decide_file(policy.files, parent_path(grant.path), Access::read).allowed();
    if (!in_readable_tree) files[grant.path] = file_id(status_of(grant.path).value_or(FileStatus{}));
  }
  return files;
}

// Members are destroyed in reverse order, so that nothing goes while something that uses it still runs.
class Session {
 public:
  Session(const Policy& policy, const HostEnv& host, const HostAbilities& abilities, const RunOptions& options)
      : policy_(policy),
        host_(host),
        abilities_(abilities),
        options_(options),
        process_(ProcessState::capture(!policy.confined())),
        broker_(policy) {
    prepare_process();
    outcome_.id = new_run_id();
  }

  RunOutcome run(const Guarantees& guarantees) {
    start_record(guarantees);
    const std::map<std::string, FileId> pinned_files = files_granted_by_inode(policy_);
    try {
      const Strings warnings = start_limits();
      control_.emplace(policy_, host_, options_.control, outcome_.id, limiter_ ? limiter_->cgroup() : "", *log_);
      approver_ = control_->approver();
      start_services();
      if (options_.on_start) options_.on_start(warnings);
      launch();
      if (options_.on_launch) options_.on_launch(outcome_.id);
      wait_for_end();
    } catch (const Error& error) {
      outcome_.exit_status = error.exit_status();
      finish();
      throw;
    }
    for (const auto& [path, id] : pinned_files) {
      if (const auto now = status_of(path); now && file_id(*now) != id) outcome_.replaced_files.push_back(path);
    }
    finish();
    return std::move(outcome_);
  }

 private:
  void start_record(const Guarantees& guarantees) {
    if (options_.audit) {
      recorder_ = Recorder::start(
          {.id = outcome_.id,
           .state_dir = host_.state_dir(),
           .signing_key_file = options_.audit_key_file,
           .session_label = options_.session_label,
           .argv = policy_.argv,
           .executable = policy_.executable.empty() ? "" : canonical_path(policy_.executable),
           .cwd = policy_.cwd,
           .workspace = policy_.workspace,
           .policy_json = policy_json_text(policy_, abilities_, guarantees),
           .on_failure = [this](const std::string& cause) { abandon("the record cannot be written: " + cause); }});
    }
    log_.emplace(recorder_.get());
  }

  // From any thread: ends the run with status 125.
  void abandon(const std::string& cause) {
    const std::lock_guard lock(abandon_mutex_);
    if (abandoned_.empty()) abandoned_ = cause;
    ::eventfd_write(abandon_event_.get(), 1);
  }

  // The session's, and each of its tools'.
  std::vector<const Policy*> policies() const {
    std::vector<const Policy*> all{&policy_};
    if (!policy_.tools) return all;
    for (const auto& [name, tool] : *policy_.tools) {
      for (const auto& [caller, edge] : tool.by_caller) all.push_back(&edge.policy);
    }
    return all;
  }

  bool any_policy(const std::function<bool(const Policy&)>& holds) const {
    return std::ranges::any_of(policies(), [&](const Policy* policy) { return holds(*policy); });
  }

  Strings writable_trees() const {
    Strings trees;
    for (const Policy* policy : policies()) {
      for (const Grant& grant : policy->files.grants) {
        if (grant.kind == GrantKind::tree && includes(grant.access, Access::write)) trees.push_back(grant.path);
      }
    }
    return trees;
  }

  bool is_writable(const std::string& path) const {
    return any_policy([&](const Policy& policy) { return policy.may_write(path); });
  }

  // Returns what the user should be warned of.
  Strings start_limits() {
    const Limits& limits = options_.limits;
    if (!limits.needs_cgroup()) return {};
    const auto can_leave = [this](const std::string& path) { return policy_.confined() && is_writable(path); };
    limiter_.emplace(limits, policy_.waivers.limits, outcome_.id, options_.control.detached ? ::getppid() : 0,
                     can_leave);
    limiter_->apply(process_);
    if (!limiter_->cgroup().empty()) return {};
    log_->record(Event("waiver").text("name", "limits"));
    Strings warnings{"waived limits: with no cgroup, each process is limited by itself, and not the run as a whole"};
    if (limits.processes && ::getuid() == 0)
      warnings.emplace_back("--max-processes does not bind root without a cgroup");
    return warnings;
  }

  void start_services() {
    directories_.emplace(policy_, host_);
    tree_locks_.emplace(host_.state_dir(), writable_trees());
    if (policy_.tier != Tier::sandbox) return;
    install_shims(policy_.shim_dir(), policy_.shims);
    start_rollback();
    if (any_policy([](const Policy& policy) { return policy.network.needs_proxy(); })) {
      proxy_ = Proxy::start({.host = host_,
                             .port = policy_.network.proxy_port,
                             .public_dir = policy_.public_dir(),
                             .writable = writable_,
                             .events = &*log_,
                             .on_denial = std::bind_front(&RunLog::summarise, &*log_),
                             .on_failure = std::bind_front(&RunLog::undelivered, &*log_),
                             .approver = approver_});
    }
    if (policy_.network.needs_proxy()) proxy_client_ = proxy_->add_client(policy_.name, policy_.network);
    start_request_server();
  }

  void start_rollback() {
    if (!policy_.rollback.enabled) return;
    journal_ =
        RollbackJournal::start(host_.state_dir(), outcome_.id, policy_.argv, policy_.workspace, policy_.rollback);
  }

  void start_request_server() {
    BrokerServices services{.events = &*log_, .approver = approver_};
    services.launch = [this](const ToolLaunch& launch) {
      return launch_tool(launch, abilities_, services_for(launch.tool.policy, launch.caller.depth + 1), proxy_.get(),
                         process_);
    };
    services.on_denial = std::bind_front(&RunLog::summarise, &*log_);
    services.digest = [this](int fd) { return recorder_ ? executable_digest(host_.state_dir(), fd) : ""; };
    services.built_in[kUrlShim] = url_shim_handler(policy_, host_, writable_, *log_);
    broker_.connect(std::move(services));
    request_server_ = std::make_unique<RequestServer>(std::map<std::string, RequestServer::Handler>{
        {"why", answer_why}, {"run", [this](const Requester& requester, int channel, Message message) {
                                broker_.serve(requester, channel, std::move(message));
                              }}});
    request_server_alias_ = request_server_.get();
  }

  SandboxServices services_for(const Policy& policy, int depth) {
    SandboxServices services{.anyone_writes = writable_, .tree_locks = &*tree_locks_, .journal = journal_.get()};
    services.for_any_policy = [this](auto holds, const std::string& path) {
      return any_policy([&](const Policy& each) { return holds(each.files, path); });
    };
    services.on_denial = [this, &policy](const Denial& denial, pid_t pid) { log_->refused(policy.name, denial, pid); };
    services.on_change = [this](const Operation& operation, const std::string& path) {
      log_->changed(operation, path);
    };
    services.on_request = [this, &policy, depth](Fd channel, pid_t pid) {
      request_server_alias_->admit(std::move(channel), {&policy, pid, depth});
    };
    services.vet_program = [this, &policy](std::string_view name, const FileStatus& program) {
      return broker_.vet_program(policy.name, name, program);
    };
    services.worth_asking = [this](const Denial& denial) { return !is_routine_denial(policy_, host_, denial); };
    if (policy.approvals.capability_elevation) services.approver = approver_;
    return services;
  }

  void launch() {
    SandboxLaunch start{.argv = policy_.argv,
                        .environment = policy_.environment,
                        .process = process_,
                        .keeper = {policy_.keep_processes, true, directories_->temporary()},
                        .cwd = policy_.cwd == host_.cwd ? "" : policy_.cwd};
    for (const auto& [name, key] : policy_.secrets) start.environment[name] = reveal_secret(key, host_, writable_);
    if (std::ranges::count(policy_.shims, kUrlShim) > 0)
      start.environment["BROWSER"] = policy_.shim_dir() + "/" + kUrlShim;
    SandboxServices services = services_for(policy_, 0);
    if (proxy_client_) {
      for (const auto& [name, value] : proxy_client_->environment()) start.environment[name] = value;
      services.proxy = proxy_client_.get();
      services.proxy_port = proxy_->port();
    }
    if (const Console* console = control_->console()) console->connect(start.process, start.keeper);
    sandbox_.emplace(policy_, abilities_, std::move(services), std::move(start));
    // Our copy of an inherited pipe would keep it from ending when the command closes its own.
    for (const FdMapping& mapping : process_.fds) {
      if (mapping.from > STDERR_FILENO) ::close(mapping.from);
    }
  }

  void wait_for_end() {
    const LoopEnding ending = run_main_loop(*sandbox_, jobs_, *control_,
                                            {options_.control.detached, options_.limits.time, abandon_event_.get()});
    outcome_.exit_status = ending.exit_status;
    if (ending.timed_out) outcome_.limits_reached.emplace_back("timeout");
    if (!sandbox_->command_has_ended()) abandon("its keeper process was killed");
  }

  void finish() {
    const bool launched = sandbox_.has_value();
    if (control_) outcome_.warnings = control_->stop_asking();
    sandbox_.reset();
    request_server_.reset();
    proxy_client_.reset();
    proxy_.reset();
    // Processes fall to the supervisor only if a keeper was killed.
    if (launched) kill_descendants();
    for (std::string& name : limiter_ ? limiter_->reached() : Strings{})
      outcome_.limits_reached.push_back(std::move(name));
    for (const std::string& name : outcome_.limits_reached) log_->record(Event("limit").text("limit", name));
    limiter_.reset();
    if (journal_) outcome_.rollback_changes = journal_->finish();
    tree_locks_.reset();
    directories_.reset();
    if (const std::lock_guard lock(abandon_mutex_); !abandoned_.empty()) {
      outcome_.warnings.push_back("the run was stopped: " + abandoned_);
      outcome_.exit_status = kExitRefused;
    }
    outcome_.findings = log_->findings();
    outcome_.recorded = recorder_ != nullptr;
    for (std::string& warning : recorder_ ? recorder_->finish(outcome_.exit_status) : Strings{})
      outcome_.warnings.push_back(std::move(warning));
    if (!launched) return;
    control_->finish(outcome_.exit_status, outcome_.limits_reached,
                     options_.last_words ? options_.last_words(outcome_) : "");
  }

  const Policy& policy_;
  const HostEnv& host_;
  const HostAbilities& abilities_;
  const RunOptions& options_;
  const Writable writable_ = [this](const std::string& path) { return is_writable(path); };
  ProcessState process_;
  JobControl jobs_;
  RunOutcome outcome_;
  std::mutex abandon_mutex_;
  std::string abandoned_;
  Fd abandon_event_{::eventfd(0, EFD_CLOEXEC)};
  std::unique_ptr<Recorder> recorder_;
  std::optional<RunLog> log_;
  std::optional<ResourceLimiter> limiter_;
  std::optional<SessionControl> control_;
  Approver approver_;
  std::optional<RunDirectories> directories_;
  std::optional<TreeLocks> tree_locks_;
  std::unique_ptr<RollbackJournal> journal_;
  std::unique_ptr<Proxy> proxy_;
  std::unique_ptr<ProxyClient> proxy_client_;
  Broker broker_;
  RequestServer* request_server_alias_ =
      nullptr;  // for tools, which still run after `request_server_` is nulled and while it is destroyed
  std::unique_ptr<RequestServer> request_server_;
  std::optional<Sandbox> sandbox_;
};

}  // namespace

RunOutcome run_session(const Policy& policy, const HostEnv& host, const HostAbilities& abilities,
                       const Guarantees& guarantees, const RunOptions& options) {
  return Session(policy, host, abilities, options).run(guarantees);
}

}  // namespace cordon
