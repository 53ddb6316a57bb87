#include "supervisor/traps/receivers.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "child/kernel_abi.h"
#include "supervisor/traps/cpu_tie.h"

namespace cordon {
namespace {

constexpr int kTickMilliseconds = 3;
// Callers count as parallel once they take this many turns within a tick, and for some ticks afterwards.
constexpr unsigned kTurnsWhenParallel = 4;
constexpr int kTicksToStayParallel = 30;
constexpr int kMostInParallel = 4;

unsigned usable_cpus() {
  cpu_set_t cpus{};
  ::sched_getaffinity(0, sizeof cpus, &cpus);
  return static_cast<unsigned>(std::clamp(CPU_COUNT(&cpus), 1, kMostInParallel));
}

int events_of(int fd, int milliseconds) {
  pollfd entry{fd, POLLIN, 0};
  return ::poll(&entry, 1, milliseconds) > 0 ? entry.revents : 0;
}

}  // namespace

Receivers::Receivers(int listener, bool private_cwd, Handle handle)
    : listener_(listener),
      private_cwd_(private_cwd),
      handle_(std::move(handle)),
      cpus_(usable_cpus()),
      alarm_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

Receivers::~Receivers() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  called_back_.notify_all();
  // All at once, so that those which are stuck are not waited for in turn.
  for (TrapThread& thread : threads_) thread.try_end();
  threads_.clear();
}

// Waking each side on the other's CPU halves the cost of one caller's traps, but would draw several onto one core.
// UNTIL Linux 6.6: the ioctl fails.
void Receivers::set_parallel(bool parallel) {
  wanted_ = parallel ? cpus_ : 1;
  const bool single = wanted_ == 1;
  shares_cpu_ = ::ioctl(listener_, abi::kNotifySetFlags, single ? abi::kNotifySyncWakeUp : 0) == 0 && single;
}

void Receivers::manage(const std::atomic<bool>& stopping) {
  set_parallel(false);
  add_one();
  int ticks_parallel = 0;
  while (!stopping && !ending_ && !threads_.empty()) {
    const std::uint64_t before = received_;
    events_of(alarm_.get(), kTickMilliseconds);
    const bool was_parallel = ticks_parallel > 0;
    ticks_parallel =
        caller_changes_.exchange(0) >= kTurnsWhenParallel ? kTicksToStayParallel : std::max(ticks_parallel - 1, 0);
    if ((ticks_parallel > 0) != was_parallel) set_parallel(!was_parallel);
    const bool progress = received_ != before;
    std::unique_lock lock(mutex_);
    const bool too_few = threads_.size() - resting_ < wanted_;
    lock.unlock();
    if (too_few || (!progress && listening_ == 0 && (events_of(listener_, 0) & POLLIN) != 0)) {
      add_one();
    } else if (!progress && listening_ > 0 && ticks_parallel == 0 && !stopping) {
      await_first_call(before);
    }
  }
}

// An idle sandbox costs no wake-ups.
void Receivers::await_first_call(std::uint64_t received) {
  idle_ = true;
  if (received_ == received && listening_ > 0 && alarm_) events_of(alarm_.get(), -1);
  idle_ = false;
  eventfd_t ignored = 0;
  ::eventfd_read(alarm_.get(), &ignored);
}

void Receivers::add_one() {
  const std::lock_guard lock(mutex_);
  if (resting_ > 0) {
    --resting_;
    ++recalls_;
    return called_back_.notify_one();
  }
  try {
    if (threads_.size() < kMostThreads) threads_.emplace_back(private_cwd_, [this] { receive(); });
  } catch (const std::system_error&) {
    return;  // the next tick tries again
  }
}

void Receivers::rest() {
  std::unique_lock lock(mutex_);
  ++resting_;
  called_back_.wait(lock, [this] { return recalls_ > 0 || ending_; });
  if (recalls_ > 0) --recalls_;
}

void Receivers::receive() {
  while (!ending_) {
    unsigned others = listening_;
    if (others >= wanted_) {
      rest();
      continue;
    }
    if (!listening_.compare_exchange_weak(others, others + 1)) continue;
    seccomp_notif notification{};
    const int error = ::ioctl(listener_, SECCOMP_IOCTL_NOTIF_RECV, &notification) == 0 ? 0 : errno;
    --listening_;
    ++received_;
    // ENOENT also means that a signal has taken the call back.
    if (error != 0 && error != EINTR && (error != ENOENT || (events_of(listener_, 0) & POLLHUP) != 0)) ending_ = true;
    if (idle_.exchange(false) || ending_) ::eventfd_write(alarm_.get(), 1);
    if (error != 0) continue;
    if (last_caller_.exchange(notification.pid) != notification.pid) ++caller_changes_;
    SharedCpu::choose(shares_cpu_);
    handle_(notification);
  }
}

}  // namespace cordon
