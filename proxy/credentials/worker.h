#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "proxy/io/loop.h"

namespace cordon::proxy {

// A thread with the rights of the one that makes it, for what the proxy's own may not do: commands and files.
// A job that has begun always ends, even if nobody waits for it any more.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // These give what `job` returns or throws. They throw Error if too many jobs wait.
  template <typename T>
  std::future<T> submit(std::function<T()> job, std::function<void()> then = {}) {
    const auto task = std::make_shared<std::packaged_task<T()>>(std::move(job));
    std::future<T> result = task->get_future();
    post([task, then] {
      (*task)();
      if (then) then();
    });
    return result;
  }

  template <typename T>
  Task<T> run(Loop& loop, std::function<T()> job) {
    Signal done;
    std::future<T> result = submit(std::move(job), std::bind_front(loop.mailbox(), done.trigger()));
    co_await done;
    co_return result.get();
  }

 private:
  void post(std::function<void()> job);
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cordon::proxy
