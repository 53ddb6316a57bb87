#pragma once

#include <fcntl.h>
#include <linux/seccomp.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "policy/profile/settings.h"

namespace cordon {

// Thrown by a handler: the trapped call fails with this errno.
struct CallError {
  int error;
};

// Throws CallError{errno} if a system call's result says that it failed.
template <typename Result>
Result checked(Result result) {
  if (result < 0) throw CallError{errno};
  return result;
}

inline Fd checked(Fd fd) {
  checked(fd.get());
  return fd;
}

struct Reply {
  enum class Kind : std::uint8_t { result, proceed, descriptor, blocking };

  Kind kind = Kind::result;
  long value = 0;  // a negative errno on failure
  Fd fd;
  bool close_on_exec = false;
  std::function<Reply()> work;

  static Reply done(long value = 0) { return {.value = value}; }
  static Reply fail(int error) { return {.value = -error}; }
  // The outcome of a system call that was just made.
  static Reply of(long result) { return result < 0 ? fail(errno) : done(result); }
  // The kernel makes the call itself, reading its arguments again. Only for a call that the kernel's own rules
  // answer rightly whatever those arguments have become, or that was judged by its registers alone.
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
class Call {
 public:
  Call(int listener, const seccomp_notif& notification, std::shared_ptr<TaskHandles> handles);

  const seccomp_data& data() const { return notification_.data; }
  int number() const { return notification_.data.nr; }
  std::uint64_t id() const { return notification_.id; }
  pid_t thread() const { return static_cast<pid_t>(notification_.pid); }
  std::uint64_t argument(int index) const { return notification_.data.args[index]; }
  int integer(int index) const { return static_cast<int>(argument(index)); }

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

  pid_t process();
  mode_t umask();
  // The path that procfs gives for one of the thread's descriptors, or for AT_FDCWD.
  std::optional<std::string> proc_link(int fd);
  // An entry of the thread's directory in procfs, such as "cwd" or "fd/3".
  Fd open_proc(const std::string& name, int flags);
  // A number from /proc/TID/fdinfo/FD. Throws EBADF if there is no such descriptor.
  std::optional<std::uint64_t> fd_field(int fd, std::string_view name, int base = 10);
  // The caller's open file itself, by pidfd_getfd.
  Fd copy_fd(int fd);
  // Returns its number in the caller.
  int add_fd(int fd, bool close_on_exec) const;

  void answer(const Reply& reply) const;
  // The same for a descriptor, without letting the kernel wake the caller on another CPU. That takes more calls, but
  // spares a busy caller a cold cache for each file.
  void answer_on_this_cpu(Reply reply) const;

  // What a person has allowed for this one call.
  std::vector<std::pair<std::string, Access>> approved;
  // The Landlock rulesets that the caller has entered on its own, outermost first.
  std::vector<std::shared_ptr<Fd>> nested_rulesets;

 private:
  template <typename Use>
  auto with_handles(Use use);
  std::string status_text();

  int listener_;
  seccomp_notif notification_;
  std::shared_ptr<TaskHandles> handles_;
};

// What procfs adds to the path of something that has been removed.
inline constexpr std::string_view kDeleted = " (deleted)";

// The entry for a descriptor, or for AT_FDCWD, in a thread's directory in procfs.
inline std::string proc_name_of(int fd) {
  return fd == AT_FDCWD ? "cwd" : "fd/" + std::to_string(fd);
}

// The number after "NAME:" at the start of a line, as procfs writes them.
std::optional<std::uint64_t> proc_field(std::string_view text, std::string_view name, int base = 10);

// Binds the calling thread by the caller's own fences.
void enter_nested_rulesets(const Call& call);

long act_within_rulesets(const Call& call, const std::function<long()>& action);

// Makes a system call for the caller, under its own fences too. Returns the result and leaves errno.
template <typename Action>
long act(const Call& call, const Action& action) {
  return call.nested_rulesets.empty() ? action() : act_within_rulesets(call, std::cref(action));
}

}  // namespace cordon
