#pragma once

#include <linux/seccomp.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/fd.h"
#include "supervisor/traps/caller.h"

namespace cordon {

class GrantThreads;

struct Reply {
  enum class Kind : std::uint8_t { result, proceed, descriptor, blocking };

  Kind kind = Kind::result;
  long value = 0;  // a negative errno on failure
  Fd fd;
  bool close_on_exec = false;
  bool repeatable = false;  // no harm is done if the caller makes the call again
  std::function<Reply()> work;

  static Reply done(long value = 0) { return {.value = value}; }
  static Reply fail(int error) { return {.value = -error}; }
  // The outcome of a system call that was just made.
  static Reply of(long result) { return result < 0 ? fail(errno) : done(result); }
  // CONTINUE: the kernel makes the call itself, reading its arguments again.
  static Reply proceed() { return {.kind = Kind::proceed}; }
  static Reply inject(Fd fd, bool close_on_exec) {
    return fd ? Reply{.kind = Kind::descriptor, .fd = std::move(fd), .close_on_exec = close_on_exec} : fail(errno);
  }
  // For work that may wait. It runs on a thread of its own, and a signal interrupts it if the caller gives up.
  static Reply blocking(std::function<Reply()> work) { return {.kind = Kind::blocking, .work = std::move(work)}; }
};

// Open handles on one thread of the sandbox. They go dead with the thread, so a reused id cannot be mistaken for it.
struct TaskHandles {
  Fd directory;  // /proc/TID
  Fd status;
  std::map<int, Fd> links;  // the symlinks "cwd" and "fd/N" themselves, which always read as what is there now
  Fd pidfd;
  bool shared_pidfd = false;  // it names the process, not the thread
};

// One trapped call, and the thread that waits in it. Whatever is read from that thread is returned only if the
// call is still pending afterwards. Failures are thrown as CallError.
class Call final : public Caller {
 public:
  Call(int listener, const seccomp_notif& notification, std::shared_ptr<TaskHandles> handles, bool may_continue);

  const seccomp_data& data() const { return notification_.data; }
  int number() const { return notification_.data.nr; }
  std::uint64_t id() const { return notification_.id; }
  pid_t thread() const override { return static_cast<pid_t>(notification_.pid); }
  std::uint64_t argument(int index) const { return notification_.data.args[index]; }
  int integer(int index) const { return static_cast<int>(argument(index)); }

  // What its row of the table says. If not, `answer` turns Reply::proceed into EPERM.
  bool may_continue() const { return may_continue_; }
  bool is_pending() const;
  std::string string(int index, std::size_t longest = 4095, int too_long = ENAMETOOLONG) const;
  std::string bytes(std::uint64_t address, std::size_t length) const;
  void read(std::uint64_t address, void* into, std::size_t length) const;
  void write(std::uint64_t address, const void* from, std::size_t length) const;
  template <typename T>
  T read(std::uint64_t address) const {
    T value{};
    read(address, &value, sizeof value);
    return value;
  }

  pid_t process() override;
  mode_t umask() override;
  std::optional<std::string> proc_link(int fd) override;
  Fd open_proc(const std::string& name, int flags) override;
  // A number from /proc/TID/fdinfo/FD. Throws EBADF if there is no such descriptor.
  std::optional<std::uint64_t> fd_field(int fd, std::string_view name, int base = 10);
  // The caller's open file itself, by pidfd_getfd.
  Fd copy_fd(int fd);
  // Throws EMFILE unless the caller has room for this many more, at this moment.
  void require_free_descriptors(std::size_t count);
  // Returns its number in the caller. Throws EMFILE, so call it before a change is final.
  int add_fd(int fd, bool close_on_exec) const;

  void answer(Reply reply) const;
  // UNTIL Linux 6.18: a signal that came before the answer discards it, unless the caller has run in between.
  void let_caller_run() const;
  std::shared_ptr<TaskHandles> take_handles() { return std::move(handles_); }

  GrantThreads* grant_threads = nullptr;  // for what the trap thread's own ruleset refuses

 private:
  template <typename Use>
  auto with_handles(Use use);
  std::string status_text();

  int listener_;
  seccomp_notif notification_;
  std::shared_ptr<TaskHandles> handles_;
  bool may_continue_;
};

// The number after "NAME:" at the start of a line, as procfs writes them.
std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name, int base = 10);

// Binds the calling thread by the caller's own rulesets.
void enter_nested_rulesets(const Call& call);

long act_within_rulesets(const Call& call, const std::function<long()>& action);

long act_by_grant(const Call& call, const std::function<long()>& action);

// Makes a system call for the caller, under its own rulesets too. Returns the result and leaves errno.
template <typename Action>
long act(const Call& call, const Action& action) {
  const long result = call.nested_rulesets.empty() ? action() : act_within_rulesets(call, std::cref(action));
  return result < 0 && (errno == EACCES || errno == EXDEV) ? act_by_grant(call, std::cref(action)) : result;
}

}  // namespace cordon
