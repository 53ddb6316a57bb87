#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace cordon {

// Brings a record to the disk within a second of each write, on a thread of its own so that no change waits for that.
class Syncer {
 public:
  // `sync` throws SystemFailure.
  explicit Syncer(std::function<void()> sync);
  Syncer(const Syncer&) = delete;
  Syncer& operator=(const Syncer&) = delete;
  ~Syncer() { stop(); }

  void request();
  // Starts on what has been requested without the usual delay.
  void hurry();
  void stop();

  // These throw SystemFailure if a sync has ever failed: the kernel reports lost data only once.
  void check() const;
  // Syncs once more, unless nothing was ever requested.
  void finish();

 private:
  void work();

  std::function<void()> sync_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> error_ = 0;
  bool due_ = false;
  bool ever_due_ = false;
  bool hurried_ = false;
  bool stopping_ = false;
  std::thread worker_;
};

// A thread that takes no signals.
std::thread start_deaf_thread(std::function<void()> work);

}  // namespace cordon
