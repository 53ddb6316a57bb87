#include "supervisor/traps/grant_threads.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/file.h"
#include "base/path.h"
#include "child/launch.h"
#include "child/ruleset.h"
#include "supervisor/traps/call.h"
#include "supervisor/traps/trap_thread.h"

namespace cordon {
namespace {

bool has_live_writes(const Plan& plan) {
  return std::ranges::any_of(plan.files().grants,
                             [](const Grant& grant) { return grant.live && includes(grant.access, Access::write); });
}

}  // namespace

Widening Widening::of(const Call& call) {
  Widening widening{.nested_rulesets = call.nested_rulesets};
  for (const auto& [path, access] : call.approved) {
    // Changing a name takes a right on its directory.
    if (includes(access, Access::write)) widening.approved_directories.emplace_back(parent_path(path));
  }
  return widening;
}

long act_by_grant(const Call& call, const std::function<long()>& action) {
  const int error = errno;
  const Widening widening = Widening::of(call);
  errno = error;
  return call.grant_threads == nullptr ? -1 : call.grant_threads->repeat(widening, action);
}

GrantThreads::~GrantThreads() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  starter_.join();
}

void GrantThreads::start_threads() {
  allow_interruption();
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return closing_ || !orders_.empty(); });
    if (orders_.empty()) return;
    orders_.front()();
    orders_.pop_front();
  }
}

long GrantThreads::repeat(const Widening& widening, const std::function<long()>& action) try {
  int error = errno;
  long result = -1;
  const Strings& approved = widening.approved_directories;
  if (plan_.has_landlock() && (!approved.empty() || has_live_writes(plan_))) {
    const Fd ruleset = trap_thread_ruleset(plan_, {}, approved);
    const Fd done = checked(Fd(::eventfd(0, EFD_CLOEXEC)));
    // The handler has set both for the caller.
    const Fd directory = open_path("/proc/thread-self/cwd", O_PATH);
    const mode_t mask = ::umask(0);
    ::umask(mask);
    const auto work = [&] {
      if (::unshare(CLONE_FS) == 0) {
        ::umask(mask);
        std::ignore = ::fchdir(directory.get());
      }
      const auto enter = [](const std::shared_ptr<Fd>& nested) { return nested && enter_ruleset(nested->get()); };
      try {
        if (!drop_capabilities() || !enter_ruleset(ruleset.get()) ||
            !std::ranges::all_of(widening.nested_rulesets, enter))
          throw CallError{EACCES};
        result = action();
        error = errno;
      } catch (const CallError& failure) {
        error = failure.error;
      }
      ::eventfd_write(done.get(), 1);
    };
    std::unique_lock lock(mutex_);
    std::future<std::thread> started = orders_.emplace_back([&work] { return std::thread(work); }).get_future();
    lock.unlock();
    wake_.notify_one();
    std::thread thread = started.get();
    for (eventfd_t count = 0; ::eventfd_read(done.get(), &count) != 0;) interrupt(thread);
    thread.join();
  }
  errno = error;
  return result;
} catch (const std::exception&) {
  throw CallError{EAGAIN};  // no thread or ruleset could be made
}

}  // namespace cordon
