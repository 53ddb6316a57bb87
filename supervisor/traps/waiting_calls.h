#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "supervisor/traps/call.h"
#include "supervisor/traps/trap_thread.h"

namespace cordon {

// Trapped calls that are known to wait, each on a thread of its own, which follows its caller's signals.
// Threads inherit the confinement of the one that calls `start`.
class WaitingCalls {
 public:
  // `given_up` turns true when the caller has gone, or has a signal to handle.
  using Work = std::function<Reply(Call& call, const std::atomic<bool>& given_up)>;

  static constexpr std::size_t kMostAtOnce = 4096;
  // They leave this many descriptors to the record, the proxy and the calls that do not wait.
  static constexpr int kSpareDescriptors = 192;

  explicit WaitingCalls(bool private_cwd) : private_cwd_(private_cwd) {}
  WaitingCalls(const WaitingCalls&) = delete;
  WaitingCalls& operator=(const WaitingCalls&) = delete;
  ~WaitingCalls();

  // A call that is not `interruptible` waits through its caller's signals. Past the limits it fails with EAGAIN.
  void start(Call call, bool interruptible, Work work);

 private:
  struct Entry {
    Entry(Call its_call, bool may_interrupt) : call(std::move(its_call)), interruptible(may_interrupt) {}

    Call call;
    bool interruptible;
    std::atomic<bool> given_up = false;
    int ticks_with_signal = 0;
    std::optional<TrapThread> thread;  // last, so that it ends first
  };

  void watch();
  void check(Entry& entry, bool stopping);

  const bool private_cwd_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Entry> started_;  // until the watcher takes them
  std::size_t count_ = 0;
  std::thread watcher_;
  bool stopping_ = false;
};

}  // namespace cordon
