#pragma once

#include <optional>

#include "supervisor/traps/context.h"

namespace cordon {

// A change whose paths are resolved, and whose rights have not been checked yet.
struct FileAttempt {
  enum class Kind : std::uint8_t { open, remove, rename, link, make, chmod };

  Kind kind;
  const Resolved& target;
  int flags = 0;  // of open, unlinkat or renameat2
  const Resolved* source = nullptr;
  mode_t mode = 0;  // for `make`, with the type
  std::string link_text;
};

// The one hook for git's directories and for held changes. Empty if the usual rules should answer.
std::optional<Reply> answer_for_git(TrapContext& context, Call& call, const FileAttempt& attempt);

// Whether a change to `path` must come to that hook, although the rules allow it.
bool concerns_git(const TrapContext& context, const std::string& path);

// Whether git has been told that it removed this protected file, which is still there.
bool is_removed_for_git(const TrapContext& context, const std::string& path);

// What a sandbox may do to an entry that `rule`, a git directory's, covers.
bool may_touch_git_entry(const TrapContext& context, const Operation& operation, const Resolved& target,
                         const Restriction& rule);

// Keeps a file that the host may run or trust, for `cordon review`.
void keep_for_review(const TrapContext& context, const Grant* grant, const std::string& path);

}  // namespace cordon
