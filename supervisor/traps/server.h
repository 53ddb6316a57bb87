#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "child/syscalls.h"
#include "supervisor/traps/context.h"
#include "supervisor/traps/waiting_calls.h"

namespace cordon {

struct TrapHandlers {
  std::vector<Handler> by_row;  // one for each TRAP row of child/syscalls.def
  // True if the call can be continued with no handler.
  bool (*is_plain_read)(const TrapContext&, Call&);
  void (*before_each)(const TrapContext&, Call&);
};

// Finds the row that trapped a call.
class TrapIndex {
 public:
  explicit TrapIndex(const TrapPlan& plan);
  const SyscallRule* find(const seccomp_data& call) const;

 private:
  std::unordered_multimap<int, SyscallRule> rules_;
};

// Answers one sandbox's trapped calls, several at once.
class TrapServer {
 public:
  TrapServer(TrapContext& context, TrapHandlers handlers, Fd listener)
      : context_(context),
        handlers_(std::move(handlers)),
        index_(context.plan),
        listener_(std::move(listener)),
        waiting_(context.private_cwd) {}

  // Returns once the sandbox has no process left, or `stopping` is set and the thread is interrupted.
  void serve(const std::atomic<bool>& stopping);

 private:
  void handle(const seccomp_notif& notification);
  void dispatch(Call& call, Handler handler);
  void answer(Call& call, Reply reply);
  void leave_waiting(Call& call, bool interruptible, WaitingCalls::Work work);
  // Empty, with `refusal` set, if the policy refused.
  std::optional<Reply> attempt(Call& call, Handler handler, std::optional<Refusal>& refusal);
  Reply refuse(const Call& call, const Refusal& refusal) const;
  bool may_ask(const Refusal& refusal) const;
  Reply ask_and_retry(Call& call, Handler handler, Refusal refusal, const std::atomic<bool>& given_up);
  Reply delivered_once(const Call& call, Reply reply) const;

  TrapContext& context_;
  const TrapHandlers handlers_;
  const TrapIndex index_;
  Fd listener_;

  // Those of the latest callers, the latest last. A call takes its thread's out while it runs.
  std::mutex handles_mutex_;
  std::vector<std::pair<pid_t, std::shared_ptr<TaskHandles>>> handles_;

  WaitingCalls waiting_;  // last, so that its threads end first
};

}  // namespace cordon
