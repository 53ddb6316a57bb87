#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstddef>

namespace cordon {

// Tells, from the trapped calls so far, how the next ones are best answered. It affects speed alone.
class AffinityTuner {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::size_t kWindow = 256;
  // Past this gap between calls, the cost of a trap is lost in the caller's own work.
  static constexpr std::chrono::microseconds kBusyGap{200};
  // Within this one, a single core is spent on little else.
  static constexpr std::chrono::microseconds kCrowdedGap{40};
  static constexpr std::size_t kLooseEvery = 8;
  static constexpr std::size_t kTrialEvery = 16;

  void note(pid_t thread, bool plain_read, Clock::time_point now);

  // Whether callers had best get their descriptors on the trap thread's CPU.
  bool shares_cpu() const { return shares_cpu_; }
  // Whether the trap thread may stay tied to its CPU between calls. Now and then it must not, or the scheduler could
  // never move it and its caller away from other work.
  bool may_stay_tied() const { return shares_cpu_ && windows_ % kLooseEvery != 0; }
  // Several threads are reading files as fast as they are answered.
  bool crowded() const { return windows_to_stay_crowded_ > 0; }

 private:
  bool choose_for_several_callers(Clock::duration window);

  Clock::time_point window_start_;
  std::size_t windows_ = 0;
  std::size_t calls_ = 0;
  std::size_t plain_reads_ = 0;
  std::array<pid_t, 16> callers_{};  // the latest first
  bool took_turns_ = false;
  bool shares_cpu_ = false;
  std::size_t windows_of_several_ = 0;
  Clock::duration took_sharing_ = kBusyGap * kWindow;
  Clock::duration took_apart_{};
  int windows_to_stay_crowded_ = 0;
};

}  // namespace cordon
