#include "rollback/syncer.h"

#include <chrono>
#include <csignal>

#include "rollback/entry.h"

namespace cordon {
namespace {

// The rest of the promised second is left for the sync itself, and for one that is under way.
constexpr std::chrono::milliseconds kDelay(400);

}  // namespace

std::thread start_deaf_thread(std::function<void()> work) {
  return std::thread([action = std::move(work)] {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    action();
  });
}

Syncer::Syncer(std::function<void()> sync) : sync_(std::move(sync)), worker_(start_deaf_thread([this] { work(); })) {}

void Syncer::request() {
  const std::lock_guard lock(mutex_);
  ever_due_ = true;
  if (!std::exchange(due_, true)) wake_.notify_one();
}

void Syncer::hurry() {
  const std::lock_guard lock(mutex_);
  hurried_ = true;
  wake_.notify_one();
}

void Syncer::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return due_ || stopping_; });
    wake_.wait_for(lock, kDelay, [this] { return hurried_ || stopping_; });
    if (stopping_) return;
    due_ = hurried_ = false;
    lock.unlock();
    try {
      sync_();
    } catch (const SystemFailure& failure) {
      error_ = failure.error;
    }
    lock.lock();
  }
}

void Syncer::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (worker_.joinable()) worker_.join();
}

void Syncer::check() const {
  if (error_ != 0) throw SystemFailure{error_};
}

void Syncer::finish() {
  stop();
  if (ever_due_) sync_();
  check();
}

}  // namespace cordon
