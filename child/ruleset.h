#pragma once

#include <fcntl.h>

#include <span>

#include "base/fd.h"
#include "child/plan.h"

namespace cordon {

bool accepts_landlock_abi(int version);

// What the sandbox can do without the supervisor. It may reopen `stdio` as /dev/stdout and the like.
// `executable` is the program if it was pinned by descriptor, else negative; `library` is the preloaded one.
// Empty if the host has no usable Landlock. Throws Error.
Fd sandbox_ruleset(const Plan& plan, std::span<const int> stdio, int executable, int library = -1);

// All that the supervisor's trap thread can change: the writable paths and `extra_trees`.
Fd trap_thread_ruleset(const Plan& plan, std::span<const int> stdio, const Strings& extra_trees);

// A layer for one rename of the supervisor's, whose source another run could swap after it was checked.
Fd ruleset_moving_no_directory(bool nor_symlink);
// A layer for one bind of the supervisor's, whose path the kernel walks again.
Fd ruleset_binding_beneath(int directory);

// False for O_PATH and access mode 3, with which any path can be opened.
constexpr bool gives_access(int open_flags) {
  return (open_flags & O_PATH) == 0 && (open_flags & O_ACCMODE) != O_ACCMODE;
}

// Binds the calling thread. Async-signal-safe.
bool enter_ruleset(int ruleset);

}  // namespace cordon
