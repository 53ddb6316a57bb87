#include "supervisor/traps/pace.h"

#include <algorithm>

namespace cordon {

void Pace::note(pid_t thread, bool plain_read, Clock::time_point now) {
  if (thread != callers_.front()) {
    auto* known = std::ranges::find(callers_, thread);
    took_turns_ = took_turns_ || known != callers_.end();
    if (known == callers_.end()) --known;
    std::copy_backward(callers_.begin(), known, known + 1);
    callers_.front() = thread;
  }
  plain_reads_ += plain_read ? 1 : 0;
  const Clock::duration elapsed = now - window_start_;
  const bool lapsed = elapsed > kBusyGap * kWindow;
  if (++calls_ < kWindow && !lapsed) return;

  alone_and_busy_ = !lapsed && !took_turns_;
  const bool crowded = elapsed < kCrowdedGap * kWindow && took_turns_ && plain_reads_ >= kWindow - kWindow / 8;
  // One odd window, as when the scheduler has favoured one thread, does not end it.
  windows_to_stay_crowded_ = crowded ? 2 : lapsed ? 0 : std::max(windows_to_stay_crowded_ - 1, 0);
  ++windows_;
  window_start_ = now;
  calls_ = plain_reads_ = 0;
  took_turns_ = false;
}

}  // namespace cordon
