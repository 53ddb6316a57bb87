#pragma once

#include <sched.h>

namespace cordon {

inline thread_local bool hands_over_on_this_cpu = false;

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

}  // namespace cordon
