#include "broker/broker.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <future>

#include "base/channel.h"
#include "base/error.h"
#include "base/path.h"

namespace cordon {
namespace {

// One file under many names. Listing one of the names says nothing of the file's own.
constexpr std::array kMultiCallPrograms{"busybox", "toybox", "coreutils", "rustup",
                                        "snap",    "mise",   "ccache",    "volta-shim"};

const Tools kNoTools;

Strings command_line(const RunRequest& request) {
  Strings line = request.arguments;
  line.insert(line.begin(), request.tool);
  return line;
}

// True once the shim has gone, or has had a signal that would have ended the tool.
bool shim_gave_up(int channel, int milliseconds) {
  if (!wait_readable(channel, milliseconds)) return false;
  const std::optional<ShimSignal> signal = ShimSignal::receive(channel, 0);
  return !signal || signal->number == SIGINT || signal->number == SIGTERM || signal->number == SIGHUP ||
         signal->number == SIGQUIT;
}

class Slot {
 public:
  explicit Slot(std::atomic<int>& counter) : counter_(counter), number_(++counter) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { --counter_; }

  int number() const { return number_; }

 private:
  std::atomic<int>& counter_;
  int number_;
};

}  // namespace

Broker::Broker(const Policy& session, BrokerServices services)
    : session_(session), tools_(session.tools ? *session.tools : kNoTools), services_(std::move(services)) {
  for (const auto& [name, tool] : tools_) {
    if (tool.executable.empty()) continue;
    Fd file = open_path(tool.executable, tool.by_caller.empty() ? O_PATH : O_RDONLY);
    const auto status = status_of(file.get());
    if (!status) throw_errno("tool-unreadable", "open the tool " + tool.executable);
    std::string start(2, 0);
    const bool script = ::pread(file.get(), start.data(), start.size(), 0) > 0 && start == "#!";
    pinned_[name] = {std::move(file), *status, script};
  }
}

std::optional<Verdict> Broker::vet_program(const std::string& sandbox, std::string_view name,
                                           const FileStatus& program) const {
  if (const auto own = pinned_.find(sandbox); own != pinned_.end() && same_file(own->second.status, program))
    return std::nullopt;
  for (const auto& [tool, pinned] : pinned_) {
    if (!same_file(pinned.status, program)) continue;
    const std::string_view real_name = base_name(tools_.at(tool).executable);
    if (name == tool || (name == real_name && std::ranges::count(kMultiCallPrograms, real_name) == 0)) {
      return direct_exec_verdict(tool);
    }
  }
  return std::nullopt;
}

bool Broker::ask(const Requester& requester, int channel, const RunRequest& request,
                 const InvocationVerdict& verdict) const {
  if (!services_.approver) return false;
  auto answer = std::make_shared<std::promise<bool>>();
  std::future<bool> approved = answer->get_future();
  services_.approver({ApprovalKind::command,
                      Operation::run,
                      shell_line(command_line(request)),
                      {requester.policy->name, requester.pid},
                      verdict.verdict.reason,
                      verdict.approval},
                     [answer](bool yes) { answer->set_value(yes); });
  while (approved.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    if (shim_gave_up(channel, 20)) return false;
  }
  return approved.get();
}

Verdict Broker::decide(const Requester& requester, int channel, const RunRequest& request, int running) const {
  if (!tools_.contains(request.tool)) return {.rule = Rule::not_brokered, .reason = "no such tool is listed"};
  if (requester.depth >= kDeepestChain)
    return {.rule = Rule::chain_too_deep, .reason = "tools may nest " + std::to_string(kDeepestChain) + " deep"};
  if (running > kMostRunning)
    return {.rule = Rule::too_many_tools, .reason = counted(kMostRunning, "tool") + " are running already"};
  InvocationVerdict result = invocation_verdict(session_.commands, request.tool, requester.policy->name,
                                                request.arguments, parse_environment(request.environment));
  if (result.decision == Decision::approve) {
    result.verdict.allowed = ask(requester, channel, request, result);
    if (!result.verdict.allowed) result.verdict.reason += "; it was not approved";
  }
  return result.verdict;
}

void Broker::serve(const Requester& requester, int channel, const RunRequest& request, std::vector<Fd> fds) {
  const auto built_in = services_.built_in.find(request.tool);
  if (built_in != services_.built_in.end() && !tools_.contains(request.tool)) {
    send_message(channel, ToolReport{.status = built_in->second(requester, request.arguments)}.to_fields());
    return;
  }
  const Slot slot(running_);
  const Verdict verdict = decide(requester, channel, request, slot.number());
  Event event("tool");
  event.text("tool", request.tool).text("caller", requester.policy->name).argv("argv", command_line(request));
  event.flag("allowed", verdict.allowed).text("rule", rule_name(verdict.rule)).text("reason", verdict.reason);
  if (verdict.allowed) return run(requester, channel, request, std::move(fds), std::move(event));
  services_.events->record(event);
  services_.on_denial(requester.policy->name, {Operation::run, request.tool, verdict});
  throw Error("command-denied", request.tool + " was refused: " + verdict.reason,
              !verdict.fix ? "see `cordon why --command " + shell_word(request.tool) + " -- ARGS`"
                           : "add " + verdict.fix.text(),
              kExitDenied);
}

void Broker::run(const Requester& requester, int channel, const RunRequest& request, std::vector<Fd> fds, Event event) {
  const Tool& tool = tools_.at(request.tool);
  if (tool.executable.empty()) {
    throw Error("command-not-found", request.tool + " was not installed when the run began",
                "install it, or correct its `executable`", kExitNotFound);
  }
  const Pinned& pinned = pinned_.at(request.tool);
  if (pinned.script && !same_file(pinned.status, status_of(tool.executable).value_or(FileStatus{}))) {
    throw Error("tool-changed", tool.executable + " was replaced after the run began", "start the run again",
                kExitDenied);
  }
  const ToolPolicy& policy = tool.by_caller.at(requester.policy->name);
  const std::int64_t number = ++launches_;
  event.text("executable", tool.executable).text("executable_sha256", services_.digest(pinned.file.get()));
  services_.events->record(event.number("launch", number));
  const auto record_exit = [&](int status) {
    services_.events->record(
        Event("tool_exit").text("tool", request.tool).number("launch", number).number("exit_status", status));
  };

  ToolLaunch launch{policy, request, requester, pinned.script ? -1 : pinned.file.get(), {request.tool}};
  launch.argv.insert(launch.argv.end(), policy.argv_prepend.begin(), policy.argv_prepend.end());
  launch.argv.insert(launch.argv.end(), request.arguments.begin(), request.arguments.end());
  launch.environment = tool_environment(policy, parse_environment(request.environment));
  try {
    ToolMonitor monitor(channel, policy.limits);
    monitor.meter_output(request.fd_numbers, fds);
    for (const Fd& fd : fds) launch.fds.push_back(fd.get());
    const std::unique_ptr<RunningTool> running = services_.launch(launch);
    fds.clear();
    const ToolReport ending = monitor.wait_for(*running);
    record_exit(ending.status);
    send_message(channel, ending.to_fields());
  } catch (const Error& error) {
    record_exit(error.exit_status());
    throw;
  }
}

}  // namespace cordon
