#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "audit/event.h"
#include "base/file.h"
#include "base/message.h"
#include "broker/running_tool.h"
#include "broker/shim_protocol.h"
#include "policy/rules/approval.h"
#include "policy/rules/commands.h"
#include "policy/rules/policy.h"

namespace cordon {

// Who makes a request. All of it is the supervisor's own knowledge; none is the requester's word.
struct Requester {
  const Policy* policy = nullptr;
  pid_t pid = 0;
  int depth = 0;  // how many tools lie between it and the session
};

struct ToolLaunch {
  const ToolPolicy& tool;
  const RunRequest& request;
  Requester caller;
  int executable_fd = -1;  // negative for a script, which its interpreter opens by name
  Strings argv;
  Environment environment;
  std::vector<int> fds;  // in the order of request.fd_numbers
};

struct BrokerServices {
  std::function<std::unique_ptr<RunningTool>(const ToolLaunch&)> launch;  // throws Error
  EventSink* events = nullptr;
  std::function<void(const std::string& caller, const Denial&)> on_denial;
  Approver approver;
  std::function<std::string(int fd)> digest;
  // Shims that the supervisor answers itself. Each returns an exit status, or throws Error.
  std::map<std::string, std::function<int(const Requester&, const Strings& arguments)>> built_in;
};

// Runs listed tools for their shims, each in a sandbox of its own.
class Broker {
 public:
  static constexpr int kDeepestChain = 8;
  static constexpr int kMostRunning = 256;

  // Pins each tool's executable. Throws Error.
  Broker(const Policy& session, BrokerServices services);

  // Answers one shim, and returns when its tool has ended. Thread-safe. Throws Error for the shim to print.
  void serve(const Requester& requester, int channel, const RunRequest& request, std::vector<Fd> fds);

  // A refusal if `sandbox` is about to run a listed tool without its shim. `name` is how the caller spelled it.
  std::optional<Verdict> vet_program(const std::string& sandbox, std::string_view name,
                                     const FileStatus& program) const;

 private:
  struct Pinned {
    Fd file;
    FileStatus status{};
    bool script = false;
  };

  Verdict decide(const Requester& requester, int channel, const RunRequest& request, int running) const;
  bool ask(const Requester& requester, int channel, const RunRequest& request, const InvocationVerdict& verdict) const;
  void run(const Requester& requester, int channel, const RunRequest& request, std::vector<Fd> fds, Event event);

  const Policy& session_;
  const Tools& tools_;
  std::map<std::string, Pinned> pinned_;
  BrokerServices services_;
  std::atomic<int> running_ = 0;
  std::atomic<std::int64_t> launches_ = 0;
};

}  // namespace cordon
