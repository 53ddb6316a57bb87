#pragma once

#include <csignal>
#include <ctime>

#include "base/error.h"
#include "base/poller.h"

namespace cordon {

// A moment at which this process runs even if it has been stopped, so that a command cannot outlast its time by
// suspending the job.
class Deadline {
 public:
  explicit Deadline(std::chrono::seconds time) : moment_(SteadyClock::now() + time) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGCONT;
    // It repeats, since a stop signal discards a SIGCONT that is still pending.
    const itimerspec when{.it_interval = {.tv_sec = 1}, .it_value = {.tv_sec = time.count()}};
    if (::timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0 || ::timer_settime(timer_, 0, &when, nullptr) != 0)
      throw_errno("out-of-resources", "start a timer");
  }
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() { ::timer_delete(timer_); }

  Moment moment() const { return moment_; }

 private:
  Moment moment_;
  timer_t timer_{};
};

}  // namespace cordon
