#include "supervisor/main_loop.h"

#include "supervisor/limits.h"
#include "supervisor/sessions/deadline.h"

namespace cordon {
namespace {

// Between the SIGTERM of a time limit and the end of every process.
constexpr std::chrono::seconds kGraceTime{3};

class MainLoop {
 public:
  MainLoop(Sandbox& sandbox, const JobControl& jobs, SessionControl& control, const LoopOptions& options)
      : sandbox_(sandbox), jobs_(jobs), control_(control), console_(control.console()), options_(options) {
    if (options.time_limit) deadline_.emplace(*options.time_limit);
  }

  LoopEnding run() {
    while (!over_) {
      Poller poller;
      poller.on_readable(options_.abandon_fd, [this] { over_ = true; });
      poller.on_readable(jobs_.signal_fd(), [this] { take_signal(); });
      control_.add_to(poller);
      // Last, because a stop leaves all else that was polled out of date.
      poller.on_readable(sandbox_.report_fd(), [this] { take_report(); });
      if (deadline_) keep_time(deadline_->moment(), poller);
      poller.wait();
      if (console_ != nullptr && console_->take_interrupt()) take_interrupt_key();
    }
    // A relayed terminal is raw, so it has not interrupted the script that started this run.
    if (interrupted_ && fatal_signal_ == SIGINT && !options_.detached)
      JobControl::mirror_interrupt(console_ != nullptr);
    if (ending_.timed_out) ending_.exit_status = kExitTimedOut;
    return ending_;
  }

 private:
  void end() const { sandbox_.order({KeeperOrder::Kind::end}); }
  void resume() const { sandbox_.order({KeeperOrder::Kind::resume}); }

  void keep_time(Moment deadline, Poller& poller) {
    const Moment now = SteadyClock::now();
    if (now < deadline) return poller.wake_at(deadline);
    if (!std::exchange(ending_.timed_out, true)) {
      sandbox_.order({KeeperOrder::Kind::signal, SIGTERM});
      resume();
    }
    if (now < deadline + kGraceTime) return poller.wake_at(deadline + kGraceTime);
    end();
  }

  void take_interrupt_key() {
    interrupted_ = true;
    // Under --keep-processes no job is left for the pseudo-terminal to signal.
    if (sandbox_.command_has_ended()) end();
  }

  void take_signal() {
    const std::optional<signalfd_siginfo> info = jobs_.next_signal();
    if (!info) return;
    interrupted_ = interrupted_ || (info->ssi_signo == SIGINT && info->ssi_code == SI_KERNEL);
    if (info->ssi_signo == SIGTERM && info->ssi_code == SI_QUEUE && info->ssi_int == kStopAtOnce) return end();
    if (console_ != nullptr && info->ssi_signo == SIGWINCH) return console_->follow_size();
    if (console_ != nullptr && info->ssi_signo == SIGCONT) console_->resume();
    JobControl::forward_signal(*info, sandbox_);
  }

  void take_report() {
    const std::optional<KeeperReport> report = sandbox_.next_report();
    over_ = over_ || !report;
    if (report && report->kind == KeeperReport::Kind::exited) {
      ending_.exit_status = report->value;
      fatal_signal_ = report->signal;
    }
    if (report && report->kind == KeeperReport::Kind::stopped && !ending_.timed_out) follow_stop(report->value);
  }

  void follow_stop(int signal) {
    if (options_.detached) {
      // There is no shell to hand the terminal to. An unattended SIGSTOP is a debugger's, and is left alone.
      if (signal == SIGTSTP || (signal == SIGSTOP && console_->has_terminal())) resume();
      return;
    }
    if (!jobs_.mirrors(signal)) return;
    // A relayed terminal is raw, so it has not stopped the rest of a pipeline. Only a key may do that.
    const bool by_key = console_ != nullptr && console_->take_suspend_key();
    if (console_ != nullptr) console_->suspend();
    const bool stopped = JobControl::mirror_stop(signal, by_key);
    // The kernel drops the stop of a job that has no shell, and would have dropped the command's too.
    if (!stopped && console_ != nullptr) resume();
  }

  Sandbox& sandbox_;
  const JobControl& jobs_;
  SessionControl& control_;
  Console* console_;
  const LoopOptions& options_;
  std::optional<Deadline> deadline_;
  LoopEnding ending_;
  int fatal_signal_ = 0;
  bool interrupted_ = false;  // by Ctrl-C
  bool over_ = false;
};

}  // namespace

LoopEnding run_main_loop(Sandbox& sandbox, const JobControl& jobs, SessionControl& control,
                         const LoopOptions& options) {
  return MainLoop(sandbox, jobs, control, options).run();
}

}  // namespace cordon
