#pragma once

#include <atomic>

namespace cordon {

// Set, by a signal, in a thread whose work is no longer wanted.
inline thread_local std::atomic<bool> ending_thread = false;

// Long loops on a thread that answers trapped calls ask this, and give up.
inline bool thread_is_ending() {
  return ending_thread.load(std::memory_order_relaxed);
}

}  // namespace cordon
