#pragma once

#include <fcntl.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "policy/rules/access.h"
#include "supervisor/traps/path_claims.h"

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

// The thread that made a call, as the resolver and the guard see it. Failures are thrown as CallError.
class Caller {
 public:
  Caller() = default;
  Caller(Caller&&) = default;
  virtual ~Caller() = default;

  virtual pid_t thread() const = 0;
  virtual pid_t process() = 0;
  virtual mode_t umask() = 0;
  // The path that procfs gives for one of the thread's descriptors, or for AT_FDCWD.
  virtual std::optional<std::string> proc_link(int fd) = 0;
  // An entry of the thread's directory in procfs, such as "cwd" or "fd/3".
  virtual Fd open_proc(const std::string& name, int flags) = 0;

  // What a person has allowed for this one call.
  std::vector<std::pair<std::string, Access>> approved;
  // The Landlock rulesets that the caller has entered on its own, outermost first.
  std::vector<std::shared_ptr<Fd>> nested_rulesets;
  mutable PathClaims claims;
};

// What procfs adds to the path of something that has been removed.
inline constexpr std::string_view kDeleted = " (deleted)";

// The entry for a descriptor, or for AT_FDCWD, in a thread's directory in procfs.
inline std::string proc_name_of(int fd) {
  return fd == AT_FDCWD ? "cwd" : "fd/" + std::to_string(fd);
}

}  // namespace cordon
