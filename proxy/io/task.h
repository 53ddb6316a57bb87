#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

// Asio's own awaitable would put Asio into every file of the proxy, and cannot be cancelled by destroying it.
//
// GCC 12 destroys lambdas and aggregates twice if they are temporaries of a co_await expression: name them first.
// It also miscompiles co_await in the condition of an `if` or a loop: give it a statement of its own.
namespace cordon::proxy {

template <typename T>
struct TaskResult {
  std::optional<T> value;
  void return_value(T result) { value.emplace(std::move(result)); }
};

template <>
struct TaskResult<void> {
  void return_void() {}
};

// A coroutine of the proxy's thread. It starts when first awaited, and destroying it cancels it.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ResumeWaiter : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle finished) const noexcept {
      const std::coroutine_handle<> waiter = finished.promise().waiter;
      return waiter ? waiter : std::noop_coroutine();
    }
  };

  struct promise_type : TaskResult<T> {
    std::coroutine_handle<> waiter;
    std::exception_ptr error;
    bool started = false;

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeWaiter final_suspend() noexcept { return {}; }
    void unhandled_exception() { error = std::current_exception(); }
  };

  struct Awaiter {
    Task* task;
    bool await_ready() const { return task->start(); }
    void await_suspend(std::coroutine_handle<> waiter) const { task->on_done(waiter); }
    T await_resume() const { return task->result(); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Runs it as far as it goes without waiting, unless it has started already. True if it is done.
  bool start() {
    if (!std::exchange(handle_.promise().started, true)) handle_.resume();
    return done();
  }
  bool done() const { return handle_.done(); }
  void on_done(std::coroutine_handle<> waiter) { handle_.promise().waiter = waiter; }

  // Once it is done: what it returned or threw.
  T result() {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
    if constexpr (!std::is_void_v<T>) return std::move(*handle_.promise().value);
  }

  Awaiter operator co_await() { return {this}; }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// Runs two tasks until one is done. The other goes on for as long as its owner keeps it.
template <typename A, typename B>
class Either {
 public:
  Either(Task<A>& a, Task<B>& b) : a_(&a), b_(&b) {}

  bool await_ready() const { return a_->start() || b_->start(); }
  void await_suspend(std::coroutine_handle<> waiter) const {
    a_->on_done(waiter);
    b_->on_done(waiter);
  }
  void await_resume() const { await_suspend(nullptr); }

 private:
  Task<A>* a_;
  Task<B>* b_;
};

}  // namespace cordon::proxy
