#pragma once

#include <atomic>
#include <future>
#include <optional>
#include <thread>

#include "child/keeper.h"
#include "supervisor/traps/context.h"

namespace cordon {

class ProxyClient;
struct TrapHandlers;

// What the traps are given: the handlers that the table names, and all that they may ask of the proxy.
TrapHandlers trap_handlers();
ProxyHooks proxy_hooks(ProxyClient& client, std::uint16_t port);

struct SandboxLaunch {
  Strings argv;
  Environment environment;
  ProcessState process;
  KeeperOptions keeper;
  int executable_fd = -1;
  std::string cwd;  // empty: the supervisor's
};

// One command under one policy, with its keeper and the threads that answer its traps.
// Construct it on a thread that is not itself confined.
class Sandbox {
 public:
  // Returns once the command has been executed. Throws Error if it could not be.
  Sandbox(const Plan& plan, SandboxServices services, SandboxLaunch launch);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  // Ends every process of the sandbox.
  ~Sandbox();

  pid_t command_pid() const { return command_; }
  // Readable when next_report will not wait.
  int report_fd() const { return channel_.get(); }
  // Empty once no process is left.
  std::optional<KeeperReport> next_report();
  // Thread-safe.
  void order(const KeeperOrder& order) const { send_order(channel_.get(), order); }
  bool command_has_ended() const { return saw_exit_; }

 private:
  void run_trap_thread(LaunchPlan& child, const KeeperOptions& options, int ruleset, std::promise<void>& launched);
  Fd start_confined(LaunchPlan& child, const KeeperOptions& options, int ruleset);
  void await_exec(const LaunchPlan& child);
  void stop();

  TrapContext context_;
  Fd channel_;
  Fd keeper_end_;
  pid_t command_ = 0;
  std::optional<KeeperReport> early_report_;
  bool saw_exit_ = false;
  std::thread trap_thread_;
  std::atomic<bool> stopping_ = false;
  std::promise<void> trap_thread_done_;
};

}  // namespace cordon
