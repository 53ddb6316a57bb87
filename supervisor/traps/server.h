#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>
#include <unordered_map>
#include <vector>

#include "child/syscalls.h"
#include "supervisor/traps/affinity_tuner.h"
#include "supervisor/traps/context.h"
#include "supervisor/traps/cpu_tie.h"
#include "supervisor/traps/waiting_calls.h"

namespace cordon {

struct TrapHandlers {
  std::vector<Handler> by_row;  // one for each TRAP row of child/syscalls.def
  // True if the call can be continued with no lock and no handler.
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

// Receives one sandbox's trapped calls and answers them.
//
// The kernel is asked to wake each side on the other's CPU, which more than halves a trap's cost but draws callers
// that trap constantly onto one core. While they crowd it, that is switched off and a second thread receives too.
class TrapServer {
 public:
  TrapServer(TrapContext& context, TrapHandlers handlers, Fd listener)
      : context_(context), handlers_(std::move(handlers)), index_(context.plan), listener_(std::move(listener)) {}
  TrapServer(const TrapServer&) = delete;
  TrapServer& operator=(const TrapServer&) = delete;
  ~TrapServer();

  // Returns once the sandbox has no process left, or `stopping` is set and the thread is interrupted.
  void serve(const std::atomic<bool>& stopping);

 private:
  // What one receiving thread keeps between calls.
  struct Receiver {
    std::unordered_map<pid_t, std::shared_ptr<TaskHandles>> handles;
    std::optional<AffinityTuner> tuner;  // the first thread's only
    std::optional<CpuTie> tie;
  };

  // Receives and answers at most one call. False when no more will come.
  bool serve_one(Receiver& receiver);
  bool wake_on_same_cpu(bool wanted) const;
  void set_crowded(bool crowded);
  void assist();

  void dispatch(Receiver& receiver, Call& call, Handler handler);
  void leave_waiting(Receiver& receiver, Call& call, bool interruptible, WaitingCalls::Work work);
  // Empty, with `refusal` set, if the policy refused.
  std::optional<Reply> attempt(Call& call, Handler handler, std::optional<Refusal>& refusal);
  Reply refuse(const Call& call, const Refusal& refusal) const;
  bool may_ask(const Refusal& refusal) const;
  Reply ask_and_retry(Call& call, Handler handler, Refusal refusal, const std::atomic<bool>& given_up);

  TrapContext& context_;
  const TrapHandlers handlers_;
  const TrapIndex index_;
  Fd listener_;
  bool same_cpu_ = false;
  // Held until a call is answered and our copy of any descriptor is closed, which the next call may depend on.
  std::mutex turn_;

  std::mutex assistant_mutex_;
  std::condition_variable assistant_wake_;
  std::atomic<bool> crowded_ = false;
  bool ending_ = false;
  std::atomic<bool> assistant_done_ = false;
  std::thread assistant_;

  WaitingCalls waiting_;  // last, so that its threads end first
};

}  // namespace cordon
