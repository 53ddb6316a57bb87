#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/fd.h"
#include "proxy/io/task.h"

namespace cordon::proxy {

using Clock = std::chrono::steady_clock;

// Something that happens once, for one coroutine to wait on. Used on the loop's thread only.
class Signal {
 public:
  Signal() = default;
  Signal(Signal&&) noexcept = default;
  Signal& operator=(Signal&&) = delete;
  ~Signal() {
    if (state_) state_->waiter = nullptr;
  }

  // May be called after the Signal is gone.
  std::function<void()> trigger() const;

  bool await_ready() const { return state_->happened; }
  void await_suspend(std::coroutine_handle<> waiter) const { state_->waiter = waiter; }
  void await_resume() const {}

 private:
  struct State {
    std::coroutine_handle<> waiter;
    bool happened = false;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Hands work to the loop from any thread. Once the loop has stopped, the work is dropped.
using Mailbox = std::function<void(std::function<void()>)>;

// The proxy's one thread of I/O. All of Asio is behind this file.
// The thread is confined, and so is any that it starts. For work that needs more, such as running a command, give
// `answer_of` a function that posts it to a thread of the caller's, as an Approver does.
class Loop {
 public:
  Loop();
  ~Loop();

  void start();
  void stop();  // waits for the thread
  Mailbox mailbox() const;

  Task<> sleep(Clock::duration time);
  Task<> yield();

  // Empty if `task` was not done in time.
  template <typename T>
  Task<std::optional<T>> within(Clock::duration time, Task<T> task) {
    Task<T> running = std::move(task);  // a parameter would outlive the deadline
    Task<> timer = sleep(time);
    co_await Either(running, timer);
    if (!running.done()) co_return std::nullopt;
    co_return running.result();
  }

  // Calls `ask` with a function that any thread may call, once, with the answer.
  template <typename T>
  Task<T> answer_of(std::function<void(std::function<void(T)>)> ask) {
    const auto answer = std::make_shared<T>();
    Signal answered;
    ask([answer, post = mailbox(), wake = answered.trigger()](T value) {
      *answer = std::move(value);
      post(wake);
    });
    co_await answered;
    co_return std::move(*answer);
  }

 private:
  friend class Socket;
  struct State;
  std::shared_ptr<State> state_;
};

// A non-blocking descriptor that the loop watches. Wait only after a call has failed with EAGAIN.
class Socket {
 public:
  Socket(Loop& loop, Fd fd);
  ~Socket();

  int fd() const { return fd_; }
  Task<> readable();
  Task<> writable();

 private:
  struct State;
  int fd_;
  std::unique_ptr<State> state_;
};

// Keeps signals, SIGPIPE among them, away from the calling thread.
void block_signals();

}  // namespace cordon::proxy
