#include "supervisor/traps/waiting_calls.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <system_error>

#include "base/file.h"

namespace cordon {
namespace {

constexpr std::chrono::milliseconds kTick{20};
// The kernel's own "restart, or fail with EINTR, as the handler's SA_RESTART says".
constexpr int kRestartSystemCall = 512;

bool is_stopping(pid_t process) {
  const std::string tasks = "/proc/" + std::to_string(process) + "/task/";
  return std::ranges::any_of(list_directory(tasks), [&](const std::string& task) {
    return contains(try_read_file(tasks + task + "/status", 65536).value_or(""), "\nState:\tT");
  });
}

// Once received, a trapped call waits through every signal but a fatal one, so the supervisor looks for them.
// A signal for the whole process goes to its first thread if that thread does not block it.
bool has_signal_to_handle(pid_t thread) {
  const std::string status = try_read_file("/proc/" + std::to_string(thread) + "/status", 65536).value_or("");
  const auto mask = [&](const char* name) { return proc_field(status, name, 16).value_or(0); };
  const auto process = static_cast<pid_t>(proc_field(status, "Tgid").value_or(0));
  if (((mask("SigPnd") | (process == thread ? mask("ShdPnd") : 0)) & ~mask("SigBlk")) != 0) return true;
  // A stop that another thread took is pending nowhere, but it has turned this thread's wait into a killable one.
  return contains(status, "\nState:\tD") && is_stopping(process);
}

// The kernel gives out the lowest free number, so that tells how many are taken.
bool descriptors_are_scarce() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const Fd next(::eventfd(0, EFD_CLOEXEC));
  const rlim_t spare = std::min<rlim_t>(WaitingCalls::kSpareDescriptors, limit.rlim_cur / 4);
  return !next || static_cast<rlim_t>(next.get()) + spare > limit.rlim_cur;
}

}  // namespace

WaitingCalls::~WaitingCalls() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  if (watcher_.joinable()) watcher_.join();
}

void WaitingCalls::start(Call call, bool interruptible, Work work) {
  const std::lock_guard lock(mutex_);
  count_ -= started_.remove_if([](const Entry& entry) { return entry.thread->is_done(); });
  if (count_ >= kMostAtOnce || descriptors_are_scarce()) return call.answer(Reply::fail(EAGAIN));
  Entry& entry = started_.emplace_back(std::move(call), interruptible);
  try {
    if (!watcher_.joinable()) watcher_ = std::thread(&WaitingCalls::watch, this);
    entry.thread.emplace(private_cwd_, [&entry, job = std::move(work)]() mutable {
      Reply reply = job(entry.call, entry.given_up);
      // What the job holds goes first: a copy of the caller's socket must not outlive the caller's own.
      job = nullptr;
      const bool interrupted = entry.given_up && reply.kind == Reply::Kind::result && reply.value == -EINTR;
      entry.call.answer(interrupted ? Reply::fail(kRestartSystemCall) : std::move(reply));
    });
    if (++count_ == 1) wake_.notify_all();
  } catch (const std::system_error&) {
    entry.call.answer(Reply::fail(EAGAIN));
    started_.pop_back();
  }
}

void WaitingCalls::check(Entry& entry, bool stopping) {
  if (!stopping && !entry.given_up) {
    // Seen twice, so that it is not one that another thread is about to take.
    entry.ticks_with_signal =
        entry.interruptible && has_signal_to_handle(entry.call.thread()) ? entry.ticks_with_signal + 1 : 0;
    if (entry.ticks_with_signal < 2 && entry.call.is_pending()) return;
  }
  entry.given_up = true;
  if (entry.interruptible || stopping) entry.thread->try_end();
}

void WaitingCalls::watch() {
  std::list<Entry> watched;
  std::unique_lock lock(mutex_);
  while (!stopping_ || count_ > 0) {
    if (count_ == 0) {
      wake_.wait(lock);
      continue;
    }
    wake_.wait_for(lock, stopping_ ? std::chrono::milliseconds(1) : kTick);
    watched.splice(watched.end(), started_);
    const bool stopping = stopping_;
    lock.unlock();
    const std::size_t finished = watched.remove_if([](const Entry& entry) { return entry.thread->is_done(); });
    for (Entry& entry : watched) check(entry, stopping);
    lock.lock();
    count_ -= finished;
  }
}

}  // namespace cordon
