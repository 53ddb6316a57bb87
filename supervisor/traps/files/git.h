#pragma once

#include <optional>

#include "supervisor/traps/context.h"

namespace cordon {

// A call whose paths are resolved, and whose rights have not been checked yet.
struct FileAttempt {
  enum class Kind : std::uint8_t { open, remove, rename };

  Kind kind;
  const Resolved& target;
  int flags;  // of open, unlinkat or renameat2
  const Resolved* source = nullptr;
};

// The one hook for what git does to protected paths in its ordinary work. Empty if the usual rules should answer.
std::optional<Reply> answer_for_git(TrapContext& context, Call& call, const FileAttempt& attempt);

}  // namespace cordon
