#include "supervisor/traps/trap_thread.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string>
#include <utility>

#include "base/file.h"
#include "base/interruption.h"

namespace cordon {

struct TrapThread::State {
  enum class Signal : std::uint8_t { none, sent, abandoned };

  std::atomic<Signal> signal = Signal::none;
  std::atomic<pid_t> id = 0;
  std::atomic<bool> done = false;
};

namespace {

using Signal = TrapThread::State::Signal;

constexpr std::chrono::milliseconds kPatience{500};

thread_local TrapThread::State* own_state = nullptr;

int interruption_signal() {
  return SIGRTMIN + 1;
}

void on_interruption(int /*signal*/) {
  if (own_state == nullptr) return;
  ending_thread = true;
  if (own_state->signal.exchange(Signal::none) != Signal::abandoned) return;
  // All that this thread was using may be gone.
  while (true) ::pause();
}

// In these it may hold a lock of the record's or the allocator's, and they do end.
bool is_stuck_for_the_sandbox(pid_t thread) {
  constexpr std::array<std::uint64_t, 10> kOwnWork{SYS_write, SYS_pwrite64, SYS_fsync, SYS_fdatasync, SYS_futex,
                                                   SYS_mmap,  SYS_munmap,   SYS_brk,   SYS_madvise,   SYS_mprotect};
  const std::string text = try_read_file("/proc/self/task/" + std::to_string(thread) + "/syscall", 256).value_or("");
  const auto number = parse_unsigned(text.substr(0, text.find(' ')));
  return number && std::ranges::count(kOwnWork, *number) == 0;
}

}  // namespace

void allow_interruption() {
  struct sigaction action{};
  action.sa_handler = on_interruption;
  ::sigaction(interruption_signal(), &action, nullptr);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, interruption_signal());
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void interrupt(std::thread& thread) {
  ::pthread_kill(thread.native_handle(), interruption_signal());
}

TrapThread::TrapThread(bool private_cwd, std::function<void()> work)
    : state_(std::make_shared<State>()), thread_([state = state_, private_cwd, job = std::move(work)] {
        own_state = state.get();
        state->id = ::gettid();
        // It worked for the first thread, so only a lack of memory can fail it.
        while (private_cwd && ::unshare(CLONE_FS) != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        job();
        own_state = nullptr;
        state->done = true;
      }) {}

TrapThread::~TrapThread() {
  constexpr std::chrono::microseconds kLongestPause{2000};
  for (std::chrono::microseconds pause{20}; !try_end(); pause = std::min(2 * pause, kLongestPause))
    std::this_thread::sleep_for(pause);
  if (thread_.joinable()) thread_.join();
}

bool TrapThread::is_done() const {
  return state_->done || !thread_.joinable();
}

bool TrapThread::try_end() {
  if (is_done() || state_->id == 0) return is_done();
  const auto now = std::chrono::steady_clock::now();
  Signal signal = Signal::none;
  if (state_->signal.compare_exchange_strong(signal, Signal::sent)) {
    interrupted_at_ = now;
    interrupt(thread_);
  } else if (now - interrupted_at_ > kPatience && is_stuck_for_the_sandbox(state_->id) &&
             state_->signal.compare_exchange_strong(signal, Signal::abandoned)) {
    thread_.detach();
  }
  return is_done();
}

}  // namespace cordon
