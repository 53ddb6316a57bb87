#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

namespace cordon {

// Lets the calling thread's system calls be interrupted by `interrupt`. Threads that it starts inherit that.
void allow_interruption();
void interrupt(std::thread& thread);

// A thread that makes calls for the sandbox, and so may be held up by anything that the sandbox can name.
// It inherits the confinement of the thread that starts it.
class TrapThread {
 public:
  struct State;

  // With `private_cwd` it gets a directory and a umask of its own. Throws std::system_error.
  TrapThread(bool private_cwd, std::function<void()> work);
  TrapThread(const TrapThread&) = delete;
  TrapThread& operator=(const TrapThread&) = delete;
  // Interrupts it until it has ended, or has been abandoned.
  ~TrapThread();

  // Interrupts it once, and never waits. True when it is done with. One that no signal reaches, as on a dead mount, is
  // abandoned: should its system call ever return, it runs no further.
  bool try_end();
  bool is_done() const;

 private:
  std::shared_ptr<State> state_;
  std::chrono::steady_clock::time_point interrupted_at_;
  std::thread thread_;
};

}  // namespace cordon
