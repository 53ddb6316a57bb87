#pragma once

#include <sched.h>

#include <optional>

namespace cordon {

// Keeps a thread on one CPU while it lives, if the thread may run there. Thread 0 is the calling one.
class CpuTie {
 public:
  CpuTie(pid_t thread, int cpu) : thread_(thread) {
    const auto index = static_cast<std::size_t>(cpu);
    if (::sched_getaffinity(thread, sizeof before_, &before_) != 0 || !CPU_ISSET(index, &before_)) return;
    cpu_set_t one{};
    CPU_SET(index, &one);
    tied_ = CPU_COUNT(&before_) > 1 && ::sched_setaffinity(thread, sizeof one, &one) == 0;
  }
  CpuTie(const CpuTie&) = delete;
  CpuTie& operator=(const CpuTie&) = delete;
  ~CpuTie() {
    if (tied_) ::sched_setaffinity(thread_, sizeof before_, &before_);
  }

 private:
  pid_t thread_;
  cpu_set_t before_{};
  bool tied_ = false;
};

// ADDFD wakes the caller and then the receiver, and the kernel would put each on an idle CPU, which is slow to wake.
// So a receiver that serves a single caller stays on one CPU, and the caller joins it for that moment.
class SharedCpu {
 public:
  // Before each call. The tie is let go now and then, so that the two can leave a CPU that has other work.
  static void choose(bool wanted) {
    constexpr unsigned kCallsPerTie = 256;
    wanted_ = wanted;
    if (!wanted || ++calls_ % kCallsPerTie == 0) own_.reset();
  }

  // The caller is still in its call when the result ends, so it cannot tell.
  static std::optional<CpuTie> with(pid_t caller) {
    if (!wanted_) return std::nullopt;
    if (!own_) own_.emplace(0, ::sched_getcpu());
    return std::optional<CpuTie>(std::in_place, caller, ::sched_getcpu());
  }

 private:
  static inline thread_local bool wanted_ = false;
  static inline thread_local unsigned calls_ = 0;
  static inline thread_local std::optional<CpuTie> own_;
};

}  // namespace cordon
