#include "supervisor/traps/call.h"

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <thread>

#include "base/file.h"
#include "child/ruleset.h"
#include "supervisor/traps/cpu_tie.h"

namespace cordon {
namespace {

constexpr std::size_t kSmallestPage = 4096;
constexpr unsigned kPidfdThread = O_EXCL;

iovec remote(std::uint64_t address, std::size_t length) {
  return {reinterpret_cast<void*>(address), length};
}

Fd open_pidfd(pid_t pid, unsigned flags) {
  return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, flags)));
}

}  // namespace

Call::Call(int listener, const seccomp_notif& notification, std::shared_ptr<TaskHandles> handles, bool may_continue)
    : listener_(listener), notification_(notification), handles_(std::move(handles)), may_continue_(may_continue) {}

bool Call::is_pending() const {
  return TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ID_VALID, &notification_.id)) == 0;
}

void Call::read(std::uint64_t address, void* into, std::size_t length) const {
  const iovec local{into, length};
  const iovec source = remote(address, length);
  const ssize_t got = length == 0 ? 0 : ::process_vm_readv(thread(), &local, 1, &source, 1, 0);
  if (got != static_cast<ssize_t>(length)) throw CallError{got < 0 && errno == EPERM ? EACCES : EFAULT};
  if (!is_pending()) throw CallError{ESRCH};
}

void Call::write(std::uint64_t address, const void* from, std::size_t length) const {
  if (!is_pending()) throw CallError{ESRCH};
  const iovec local{const_cast<void*>(from), length};
  const iovec target = remote(address, length);
  if (::process_vm_writev(thread(), &local, 1, &target, 1, 0) != static_cast<ssize_t>(length)) throw CallError{EFAULT};
}

std::string Call::bytes(std::uint64_t address, std::size_t length) const {
  std::string result(length, '\0');
  read(address, result.data(), length);
  return result;
}

std::string Call::string(int index, std::size_t longest, int too_long) const {
  constexpr std::size_t kUsualLength = 256;
  std::string text;
  std::array<char, kSmallestPage> buffer;
  while (text.size() <= longest) {
    // Never past the end of a page, since the next one may not be mapped.
    const std::uint64_t address = argument(index) + text.size();
    const std::size_t length =
        std::min(kSmallestPage - address % kSmallestPage, text.empty() ? kUsualLength : kSmallestPage);
    read(address, buffer.data(), length);
    const std::size_t used = ::strnlen(buffer.data(), length);
    text.append(buffer.data(), used);
    if (used < length) break;
  }
  if (text.size() > longest) throw CallError{too_long};
  return text;
}

// Handles that were kept from an earlier call fail if their thread has gone, and are then opened again.
template <typename Use>
auto Call::with_handles(Use use) {
  if (!handles_) handles_ = std::make_shared<TaskHandles>();
  if (handles_->directory) {
    if (auto result = use(*handles_)) return result;
  }
  *handles_ = {.directory = open_path("/proc/" + std::to_string(thread()), O_PATH | O_DIRECTORY)};
  if (!handles_->directory || !is_pending()) {
    *handles_ = {};
    throw CallError{ESRCH};
  }
  return use(*handles_);
}

std::optional<std::string> Call::proc_link(int fd) {
  constexpr std::size_t kMostLinks = 4;
  return with_handles([&](TaskHandles& task) {
    if (task.links.size() == kMostLinks && !task.links.contains(fd))
      return read_link(proc_name_of(fd), task.directory.get());
    Fd& link = task.links[fd];
    if (!link) link = open_at(task.directory.get(), proc_name_of(fd), O_PATH | O_NOFOLLOW);
    return link ? read_link("", link.get()) : std::nullopt;
  });
}

Fd Call::open_proc(const std::string& name, int flags) {
  return with_handles([&](TaskHandles& task) { return open_at(task.directory.get(), name, flags); });
}

std::string Call::status_text() {
  auto text = with_handles([](TaskHandles& task) -> std::optional<std::string> {
    if (!task.status) task.status = open_at(task.directory.get(), "status", O_RDONLY);
    std::array<char, 256> start;
    const ssize_t got = ::pread(task.status.get(), start.data(), start.size(), 0);
    if (got <= 0) return std::nullopt;
    return std::string(start.data(), static_cast<std::size_t>(got));
  });
  if (!text) throw CallError{ESRCH};
  return std::move(*text);
}

pid_t Call::process() {
  const auto process = proc_field(status_text(), "Tgid");
  if (!process) throw CallError{ESRCH};
  return static_cast<pid_t>(*process);
}

mode_t Call::umask() {
  return static_cast<mode_t>(proc_field(status_text(), "Umask", 8).value_or(077));
}

std::optional<std::uint64_t> Call::fd_field(int fd, std::string_view name, int base) {
  const Fd info = open_proc("fdinfo/" + std::to_string(fd), O_RDONLY);
  if (!info) throw CallError{EBADF};
  return proc_field(read_all(info.get(), 65536).value_or(""), name, base);
}

Fd Call::copy_fd(int fd) {
  return checked(with_handles([&](TaskHandles& task) {
    if (!task.pidfd) {
      task.pidfd = open_pidfd(thread(), kPidfdThread);
      if (!task.pidfd) {
        // UNTIL Linux 6.9: a pidfd names a whole process, whose threads nearly always share their descriptors.
        const auto process = proc_field(try_read_file("status", 65536, task.directory.get()).value_or(""), "Tgid");
        if (process) task.pidfd = open_pidfd(static_cast<pid_t>(*process), 0);
        task.shared_pidfd = process && static_cast<pid_t>(*process) != thread();
      }
      if (!is_pending()) task.pidfd.reset();
    }
    // A pidfd for the whole process outlives the thread, whose id may since have gone to another.
    if (task.shared_pidfd && !link_status_of("fd", task.directory.get())) return Fd();
    return Fd(static_cast<int>(::syscall(SYS_pidfd_getfd, task.pidfd.get(), fd, 0)));
  }));
}

int Call::add_fd(int fd, bool close_on_exec) const {
  const seccomp_notif_addfd request{
      .id = id(), .srcfd = static_cast<unsigned>(fd), .newfd_flags = close_on_exec ? O_CLOEXEC : 0U};
  const std::optional<CpuTie> tie = SharedCpu::with(thread());
  return checked(static_cast<int>(TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &request))));
}

void Call::require_free_descriptors(std::size_t count) {
  rlimit limit{};
  const Fd listed = open_proc("fd", O_RDONLY | O_DIRECTORY);
  if (!listed || ::prlimit(thread(), RLIMIT_NOFILE, nullptr, &limit) != 0) return;
  const auto is_in_range = [&](const std::string& name) { return parse_unsigned(name).value_or(0) < limit.rlim_cur; };
  const auto used = static_cast<std::size_t>(std::ranges::count_if(list_directory(".", listed.get()), is_in_range));
  if (used + count > limit.rlim_cur) throw CallError{EMFILE};
}

// It is the caller that refuses a descriptor with a number past every limit.
void Call::let_caller_run() const {
  static const Fd harmless(::eventfd(0, EFD_CLOEXEC));
  const seccomp_notif_addfd request{.id = id(),
                                    .flags = SECCOMP_ADDFD_FLAG_SETFD,
                                    .srcfd = static_cast<unsigned>(harmless.get()),
                                    .newfd = std::numeric_limits<int>::max()};
  const std::optional<CpuTie> tie = SharedCpu::with(thread());
  TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
}

void Call::answer(Reply reply) const {
  // In two steps, so that our copy is closed before the caller goes on: it could keep a program from being executed, or
  // a FIFO from ending. And on some kernels ADDFD_FLAG_SEND, if interrupted, makes the caller's open return 0.
  try {
    if (reply.kind == Reply::Kind::descriptor) reply = Reply::done(add_fd(reply.fd.get(), reply.close_on_exec));
  } catch (const CallError& failure) {
    reply = Reply::fail(failure.error);
  }
  seccomp_notif_resp response{.id = id()};
  if (reply.kind == Reply::Kind::proceed && may_continue_) {
    response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } else if (reply.kind == Reply::Kind::proceed) {
    response.error = -EPERM;
  } else if (reply.value < 0) {
    response.error = static_cast<int>(reply.value);
  } else {
    response.val = reply.value;
  }
  // ENOENT means that the caller has gone, which needs no answer.
  TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name, int base) {
  for (std::size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    std::string_view rest = text.substr(at + name.size());
    if ((at > 0 && text[at - 1] != '\n') || !rest.starts_with(':')) continue;
    return parse_unsigned(trim(rest.substr(1, rest.find('\n'))), base);
  }
  return std::nullopt;
}

void enter_nested_rulesets(const Call& call) {
  for (const std::shared_ptr<Fd>& ruleset : call.nested_rulesets) {
    if (!ruleset || !enter_ruleset(ruleset->get())) throw CallError{EACCES};
  }
}

long act_within_rulesets(const Call& call, const std::function<long()>& action) {
  long result = -1;
  int error = EACCES;
  // A thread cannot leave a Landlock domain, so each such call gets one to throw away.
  std::thread([&] {
    try {
      enter_nested_rulesets(call);
      result = action();
      error = errno;
    } catch (const CallError& failure) {
      error = failure.error;
    }
  }).join();
  errno = error;
  return result;
}

}  // namespace cordon
