#pragma once

#include <linux/seccomp.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

#include "base/fd.h"
#include "supervisor/traps/trap_thread.h"

namespace cordon {

// The threads that take calls from one seccomp listener.
//
// The kernel wakes every thread that waits there for each call, so no more wait than can be used: one for a single
// caller, and one for each CPU while callers take turns. Whenever all are held up and a call is left waiting, another
// is added, so a slow call delays the others by a few milliseconds at most.
class Receivers {
 public:
  using Handle = std::function<void(const seccomp_notif&)>;

  static constexpr std::size_t kMostThreads = 256;

  Receivers(int listener, bool private_cwd, Handle handle);
  Receivers(const Receivers&) = delete;
  Receivers& operator=(const Receivers&) = delete;
  ~Receivers();

  // Keeps the right number at work, and handles no call itself. Returns once the sandbox has no process left, or
  // `stopping` is set and the thread is interrupted.
  void manage(const std::atomic<bool>& stopping);

 private:
  void add_one();
  void receive();
  void rest();
  void set_parallel(bool parallel);
  void await_first_call(std::uint64_t received);

  const int listener_;
  const bool private_cwd_;
  const Handle handle_;
  const unsigned cpus_;
  Fd alarm_;  // an eventfd that wakes `manage`

  std::atomic<unsigned> wanted_ = 1;
  std::atomic<unsigned> listening_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
  std::atomic<std::uint32_t> last_caller_ = 0;
  std::atomic<unsigned> caller_changes_ = 0;
  std::atomic<bool> shares_cpu_ = false;
  std::atomic<bool> idle_ = false;
  std::atomic<bool> ending_ = false;

  std::mutex mutex_;
  std::condition_variable called_back_;
  std::size_t resting_ = 0;
  std::size_t recalls_ = 0;
  std::list<TrapThread> threads_;
};

}  // namespace cordon
