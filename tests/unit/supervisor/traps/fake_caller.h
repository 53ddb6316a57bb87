#pragma once

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <string>

#include "base/path.h"
#include "supervisor/traps/resolver.h"

namespace cordon::test {

// This thread itself, in place of one that waits in a trapped call.
class FakeCaller : public Caller {
 public:
  pid_t thread() const override { return ::gettid(); }
  pid_t process() override { return ::getpid(); }
  mode_t umask() override { return 022; }
  std::optional<std::string> proc_link(int fd) override { return read_link("/proc/thread-self/" + proc_name_of(fd)); }
  Fd open_proc(const std::string& name, int flags) override { return open_path("/proc/thread-self/" + name, flags); }
};

inline constexpr std::array<std::uint64_t, 4> kResolveFlags{0, RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_SYMLINKS};

// These two give the path that was reached, or the errno as a number.
inline std::string reached_by_kernel(int directory, const std::string& path, bool follow, std::uint64_t flags) {
  const open_how how{.flags = O_PATH | O_CLOEXEC | (follow ? 0U : O_NOFOLLOW), .mode = 0, .resolve = flags};
  while (true) {
    const Fd file(static_cast<int>(::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how)));
    if (file) return read_link(own_fd_path(file.get())).value();
    if (errno != EAGAIN) return std::to_string(errno);  // a rename anywhere on the machine can give that
  }
}

inline std::string reached_by_resolver(int directory, const std::string& path, bool follow, std::uint64_t flags) {
  FakeCaller caller;
  const Resolved found = resolve(caller, 0, directory, path, follow ? LastLink::follow : LastLink::keep, flags);
  if (!found.status) return std::to_string(found.error != 0 ? found.error : ENOENT);
  if (found.has_trailing_slash() && !found.is(S_IFDIR)) return std::to_string(ENOTDIR);
  // The path is what gets checked, and the descriptor is what gets used.
  return read_link(own_fd_path(found.open_handle().get())) == found.path ? found.path : "a descriptor of another file";
}

}  // namespace cordon::test
