#include "proxy/credentials/worker.h"

#include <sys/prctl.h>

#include "base/error.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kMostWaiting = 1024;

}  // namespace

Worker::Worker() : thread_([this] { serve(); }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Worker::post(std::function<void()> job) {
  {
    const std::lock_guard lock(mutex_);
    if (jobs_.size() >= kMostWaiting) throw Error("secret-unavailable", "too many requests wait for this key", "");
    jobs_.push_back(std::move(job));
  }
  changed_.notify_one();
}

void Worker::serve() {
  block_signals();
  ::prctl(PR_SET_NAME, "keys");
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace cordon::proxy
