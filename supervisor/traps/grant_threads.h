#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "child/plan.h"

namespace cordon {

class Call;

// What one call's ruleset depends on, besides the policy.
struct Widening {
  Strings approved_directories;
  std::vector<std::shared_ptr<Fd>> nested_rulesets;

  static Widening of(const Call& call);
};

// Makes the system calls that a live grant or an approval allows, and that the trap threads' Landlock ruleset, which
// dates from the launch, refuses.
//
// A thread cannot widen its ruleset. Nor can a thread with another ruleset take the trap threads' place, since only a
// domain that the command's nests in may read the command's memory. So the trap thread decides as ever, and only the
// last system call is made elsewhere: on a new thread, under a ruleset of what may be written now.
class GrantThreads {
 public:
  // Construct it on a thread that is not confined.
  explicit GrantThreads(const Plan& plan) : plan_(plan), starter_(&GrantThreads::start_threads, this) {}
  GrantThreads(const GrantThreads&) = delete;
  GrantThreads& operator=(const GrantThreads&) = delete;
  ~GrantThreads();

  // For an action that has just failed. Returns its new result and leaves errno; both are as they were if there is
  // nothing more that the caller may write.
  long repeat(const Widening& widening, const std::function<long()>& action);

 private:
  void start_threads();

  const Plan& plan_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<std::thread()>> orders_;
  bool closing_ = false;
  std::thread starter_;  // runs nothing but the constructor of std::thread
};

}  // namespace cordon
