#include "supervisor/sandbox.h"

#include <sched.h>
#include <sys/wait.h>

#include <functional>

#include "base/channel.h"
#include "child/preload_file.h"
#include "child/ruleset.h"
#include "proxy/proxy.h"
#include "supervisor/traps/files/plain_read.h"
#include "supervisor/traps/grant_threads.h"
#include "supervisor/traps/handlers.h"
#include "supervisor/traps/net/udp_sockets.h"
#include "supervisor/traps/process/ipc.h"
#include "supervisor/traps/process/nesting.h"
#include "supervisor/traps/server.h"

namespace cordon {
namespace {

std::map<FileId, Access> describe_streams(const std::vector<int>& streams) {
  std::map<FileId, Access> described;
  for (const int fd : streams) {
    const auto status = status_of(fd);
    const int flags = ::fcntl(fd, F_GETFL);
    if (!status || S_ISDIR(status->st_mode) || !gives_access(flags)) continue;
    const int mode = flags & O_ACCMODE;
    Access& access = described[file_id(*status)];
    access = access | (mode == O_RDONLY ? Access::read : mode == O_WRONLY ? Access::write : Access::readwrite);
  }
  return described;
}

}  // namespace

TrapHandlers trap_handlers() {
  TrapHandlers handlers{.is_plain_read = is_plain_read, .before_each = find_nested_rulesets};
#define TRAP(number, when, arguments, handler, may_continue) handlers.by_row.push_back(handler);
#define REFUSE(...)
#include "child/syscalls.def"
  return handlers;
}

ProxyHooks proxy_hooks(ProxyClient& client, std::uint16_t port) {
  return {port, std::bind_front(&ProxyClient::diverts, &client), std::bind_front(&ProxyClient::expect, &client)};
}

Sandbox::Sandbox(const Plan& plan, SandboxServices services, SandboxLaunch launch)
    : context_{.plan = plan, .services = std::move(services)} {
  const Policy& policy = plan.policy();
  const std::vector<int> streams = launch.process.standard_streams();
  const PreloadFile* preload = context_.services.preload.get();
  if (preload != nullptr) preload->add_to(launch.environment);
  LaunchPlan child(policy.executable, std::move(launch.argv), launch.environment, launch.cwd,
                   std::move(launch.process));
  child.executable_fd = launch.executable_fd;
  Channel channel = make_channel();
  channel_ = std::move(channel.ours);
  keeper_end_ = std::move(channel.theirs);
  try {
    if (policy.tier == Tier::sandbox && policy.confined()) {
      child.confine(plan, preload != nullptr ? preload->stored() : -1);
      context_.udp = std::make_shared<UdpSockets>(context_.services.proxy);
      context_.standard_streams = describe_streams(streams);
      Strings own_trees = launch.keeper.temp_dirs;
      if (context_.services.journal) own_trees.push_back(context_.services.journal->directory);
      if (context_.services.held != nullptr) own_trees.push_back(context_.services.review_directory);
      context_.grant_threads = std::make_shared<GrantThreads>(plan);
      const Fd ruleset = trap_thread_ruleset(plan, streams, own_trees);
      std::promise<void> launched;
      std::future<void> outcome = launched.get_future();
      trap_thread_ = std::thread([&, fd = ruleset.get(), promise = std::move(launched)]() mutable {
        run_trap_thread(child, launch.keeper, fd, promise);
      });
      outcome.get();
    } else {
      context_.keeper = start_keeper(child, launch.keeper, keeper_end_.get());
      keeper_end_.reset();
    }
    await_exec(child);
  } catch (...) {
    stop();
    throw;
  }
}

Sandbox::~Sandbox() {
  stop();
}

// The keeper and the command descend from this thread, so the command's Landlock domain nests in this thread's:
// that is what lets it read the command's memory.
Fd Sandbox::start_confined(LaunchPlan& child, const KeeperOptions& options, int ruleset) {
  context_.private_cwd = ::unshare(CLONE_FS) == 0;
  if (!context_.private_cwd) ::umask(0);
  if (!drop_capabilities() || !enter_ruleset(ruleset)) throw_errno("landlock-failed", "confine the trap thread");
  context_.keeper = start_keeper(child, options, keeper_end_.get());
  keeper_end_.reset();
  Fd listener;
  early_report_ = receive_report(channel_.get(), listener);
  if (listener) early_report_.reset();
  return listener;
}

void Sandbox::run_trap_thread(LaunchPlan& child, const KeeperOptions& options, int ruleset,
                              std::promise<void>& launched) {
  Fd listener;
  try {
    listener = start_confined(child, options, ruleset);
    launched.set_value();
  } catch (...) {
    launched.set_exception(std::current_exception());
  }
  if (listener) {
    allow_interruption();
    TrapServer(context_, trap_handlers(), std::move(listener)).serve(stopping_);
    remove_ipc_objects(context_);
  }
  trap_thread_done_.set_value();
}

void Sandbox::await_exec(const LaunchPlan& child) {
  std::optional<KeeperReport> report = early_report_ ? early_report_ : next_report();
  if (!report)
    throw Error("launch-failed", "the command's keeper ended at once", "run `cordon doctor` to check this host");
  if (report->kind == KeeperReport::Kind::failed) throw child.describe({report->step, report->value});
  command_ = report->value;
}

std::optional<KeeperReport> Sandbox::next_report() {
  Fd ignored;
  const std::optional<KeeperReport> report = receive_report(channel_.get(), ignored);
  saw_exit_ = saw_exit_ || (report && report->kind == KeeperReport::Kind::exited);
  return report;
}

void Sandbox::stop() {
  if (context_.keeper > 0) {
    order({KeeperOrder::Kind::end});
    while (next_report()) {
    }
  }
  if (trap_thread_.joinable()) {
    stopping_ = true;
    // UNTIL Linux 6.11: a receive does not return when the last process ends.
    const std::future<void> done = trap_thread_done_.get_future();
    do {
      interrupt(trap_thread_);
    } while (done.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready);
    trap_thread_.join();
  }
  if (context_.keeper > 0) TEMP_FAILURE_RETRY(::waitpid(context_.keeper, nullptr, 0));
}

}  // namespace cordon
