#include "supervisor/tool_sandbox.h"

#include <algorithm>

#include "base/process_table.h"

namespace cordon {
namespace {

sigset_t signal_set(std::uint64_t bits) {
  sigset_t set;
  sigemptyset(&set);
  for (int signal = 1; signal < NSIG; ++signal) {
    if ((bits >> (signal - 1) & 1U) != 0) sigaddset(&set, signal);
  }
  return set;
}

// What `ulimit` and `nice` would have passed on. The caller has its own from the session, and cannot have raised them.
void inherit_limits(pid_t caller, ProcessState& state) {
  for (const auto resource : {RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS}) {
    rlimit limit{};
    if (::prlimit(caller, resource, nullptr, &limit) == 0) state.limits.push_back({resource, limit});
  }
  errno = 0;
  if (const int niceness = ::getpriority(PRIO_PROCESS, static_cast<id_t>(caller)); errno == 0)
    state.niceness = niceness;
}

void tighten_limit(ProcessState& state, int resource, rlim_t most) {
  auto known = std::ranges::find(state.limits, resource, &ResourceLimit::resource);
  if (known == state.limits.end()) return state.limits.push_back({resource, {most, most}});
  known->limit = {std::min(known->limit.rlim_cur, most), std::min(known->limit.rlim_max, most)};
}

ProcessState tool_state(const ToolLaunch& launch, const ProcessState& session) {
  const RunRequest& request = launch.request;
  ProcessState state{.blocked_signals = signal_set(request.blocked_signals),
                     .ignored_signals = signal_set(request.ignored_signals),
                     .limits = session.limits,
                     .umask = request.umask,
                     .cgroup_procs = session.cgroup_procs};
  // In its shim's job, the tool can use the terminal and gets its signals.
  state.process_group = process_facts(launch.caller.pid).value_or(ProcessFacts{.group = -1}).group;
  for (std::size_t i = 0; i < launch.fds.size(); ++i) state.fds.push_back({launch.fds[i], request.fd_numbers[i]});
  inherit_limits(launch.caller.pid, state);
  const ToolLimits& limits = launch.tool.limits;
  if (const auto seconds = limits.cpu_seconds) tighten_limit(state, RLIMIT_CPU, *seconds);
  if (const auto bytes = limits.max_file_size_bytes) tighten_limit(state, RLIMIT_FSIZE, *bytes);
  return state;
}

class ToolSandbox : public RunningTool {
 public:
  ToolSandbox(const ToolLaunch& launch, const Plan& plan, SandboxServices services, Proxy* proxy,
              const ProcessState& session) {
    const Policy& policy = launch.tool.policy;
    make_directories(policy.tmpdir);
    SandboxLaunch start{.argv = launch.argv,
                        .environment = launch.environment,
                        .process = tool_state(launch, session),
                        .executable_fd = launch.executable_fd,
                        .cwd = launch.request.cwd};
    if (policy.network.needs_proxy()) {
      client_ = proxy->add_client(policy.name, policy.network);
      for (const auto& [name, value] : client_->environment()) start.environment[name] = value;
      services.proxy = proxy_hooks(*client_, proxy->port());
    }
    const pid_t group = start.process.process_group;
    sandbox_.emplace(plan, std::move(services), std::move(start));
    shares_group_ = ::getpgid(sandbox_->command_pid()) == group;
  }

  int report_fd() const override { return sandbox_->report_fd(); }

  std::optional<ToolReport> next_report() override {
    const std::optional<KeeperReport> report = sandbox_->next_report();
    if (!report) return std::nullopt;
    if (report->kind == KeeperReport::Kind::stopped) return ToolReport{.stopped = true, .signal = report->value};
    return ToolReport{.status = report->value, .signal = report->signal};
  }

  void forward_signal(int signal, bool from_terminal) override {
    if (from_terminal && shares_group_) return;
    // Alone in its session, the tool is an orphaned job, which only SIGSTOP can stop.
    if (signal == SIGTSTP && !shares_group_) signal = SIGSTOP;
    sandbox_->order({signal == SIGCONT ? KeeperOrder::Kind::resume : KeeperOrder::Kind::signal, signal});
  }

 private:
  std::unique_ptr<ProxyClient> client_;
  std::optional<Sandbox> sandbox_;
  bool shares_group_ = false;
};

}  // namespace

std::unique_ptr<RunningTool> launch_tool(const ToolLaunch& launch, const Plan& plan, SandboxServices services,
                                         Proxy* proxy, const ProcessState& session) {
  return std::make_unique<ToolSandbox>(launch, plan, std::move(services), proxy, session);
}

}  // namespace cordon
