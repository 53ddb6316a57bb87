#include "supervisor/traps/affinity_tuner.h"

#include <algorithm>

namespace cordon {

void AffinityTuner::note(pid_t thread, bool plain_read, Clock::time_point now) {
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

  shares_cpu_ = !lapsed && (!took_turns_ || choose_for_several_callers(elapsed));
  const bool crowded = elapsed < kCrowdedGap * kWindow && took_turns_ && plain_reads_ >= kWindow - kWindow / 8;
  // One odd window, as when the scheduler has favoured one thread, does not end it.
  windows_to_stay_crowded_ = crowded ? 2 : lapsed ? 0 : std::max(windows_to_stay_crowded_ - 1, 0);
  ++windows_;
  window_start_ = now;
  calls_ = plain_reads_ = 0;
  took_turns_ = false;
}

// One CPU saves wake-ups and costs parallelism. Which counts for more depends on the machine and on the work, so now
// and then the other way is timed. Sharing must win clearly, since windows differ by chance too.
bool AffinityTuner::choose_for_several_callers(Clock::duration window) {
  (shares_cpu_ ? took_sharing_ : took_apart_) = window;
  const bool sharing_pays = took_sharing_ * 3 < took_apart_ * 2;
  const bool trial = windows_of_several_++ % kTrialEvery == 0;
  return sharing_pays != trial;
}

}  // namespace cordon
