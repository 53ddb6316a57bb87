#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstddef>

namespace cordon {

// Tells, from the trapped calls so far, how the next ones are best answered. It affects speed alone.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::size_t kWindow = 256;
  // Past this gap between calls, the cost of a trap is lost in the caller's own work.
  static constexpr std::chrono::microseconds kBusyGap{200};
  // Within this one, a single core is spent on little else.
  static constexpr std::chrono::microseconds kCrowdedGap{40};
  static constexpr std::size_t kLooseEvery = 8;

  void note(pid_t thread, bool plain_read, Clock::time_point now);

  // One thread makes call upon call.
  bool alone_and_busy() const { return alone_and_busy_; }
  // Whether the trap thread may stay tied to its CPU between calls. Now and then it must not, or the scheduler could
  // never move it and its caller away from other work.
  bool may_stay_tied() const { return alone_and_busy_ && windows_ % kLooseEvery != 0; }
  // Several threads are reading files as fast as they are answered.
  bool crowded() const { return windows_to_stay_crowded_ > 0; }

 private:
  Clock::time_point window_start_;
  std::size_t windows_ = 0;
  std::size_t calls_ = 0;
  std::size_t plain_reads_ = 0;
  std::array<pid_t, 16> callers_{};  // the latest first
  bool took_turns_ = false;
  bool alone_and_busy_ = false;
  int windows_to_stay_crowded_ = 0;
};

}  // namespace cordon
