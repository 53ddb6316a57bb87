#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "policy/review/known.h"
#include "policy/review/trail.h"
#include "supervisor/traps/files/git.h"
#include "supervisor/traps/files/open_writes.h"

// Held changes. Where a refusal would break a tool half-way, the write goes to a copy. A harmless result is applied as
// a fresh file, and any other waits for `cordon review`.
namespace cordon {

// A protected file that git has removed or written, as far as git knows.
struct CheckedOut {
  Fd copy;          // what git writes to
  Content content;  // if there is no copy
  bool has_placeholder = false;
};

// One for all the sandboxes of a run.
struct HeldChanges {
  const Policy& policy;  // the command's
  const std::string run;
  const ReviewStore store;
  RunTrail& trail;
  KnownContent* known;  // null unless the run can write its repository
  // These two may be called on any thread.
  std::function<void(const ReviewItem&)> on_held;
  std::function<void(const Denial&)> on_dropped;

  std::mutex locks_mutex;
  std::map<FileId, Fd> locks;  // git's lock files that the run made; a descriptor keeps an inode's number in use

  std::mutex mutex;  // for the rest
  std::map<std::string, CheckedOut> checked_out;
  std::set<std::string> hidden_from_git;  // held files for which each new index must be adjusted
  std::set<std::string> held_paths;
  Fd stubs_in_use;
  OpenWrites writes{mutex};

  // Saves it, and tells of it. Throws CallError.
  void hold(ReviewItem item);
};

// In held.cpp.
Strings command_line_of(pid_t process);
pid_t parent_of(const Call& call);
bool is_git(const Call& call);
// The rule that protects a writable path, if all that do are defaults. Null otherwise.
const Restriction* find_default_protection(const TrapContext& context, const std::string& path);
// The source of a rename, which the caller must be able to read.
Content read_source(TrapContext& context, Call& call, const Resolved& source, std::size_t limit);
// Ends a rename whose target is dealt with.
Reply remove_source(TrapContext& context, Call& call, const Resolved& source);
// Writes a fresh file in the target's place.
void apply_content(TrapContext& context, Call& call, const Resolved& target, const Content& content,
                   const Operation& operation, const timespec* modified = nullptr);
// Gives the caller a copy to write. Once it is closed, what `judge` returns, if anything, takes the target's place.
Reply open_judged_copy(TrapContext& context, Call& call, const FileAttempt& open,
                       std::function<std::optional<Content>(const Content& before, Content after)> judge);
std::optional<Reply> answer_for_settings(TrapContext& context, Call& call, const FileAttempt& attempt);
// qwen writes FILE.tmp, moves FILE to FILE.orig, and renames the first. The move is passed over, and the rename judged.
bool sets_settings_aside(const TrapContext& context, const FileAttempt& attempt);

// In held_hooks.cpp.
std::optional<Reply> answer_for_installer(TrapContext& context, Call& call, const FileAttempt& attempt);
// Puts the hooks that earlier runs left into effect for this one.
void resume_held_hooks(HeldChanges& held);
void hold_hooks_path(HeldChanges& held, const std::string& config, const std::string& value);

// In held_tracked.cpp.
std::optional<Reply> answer_for_checkout(TrapContext& context, Call& call, const FileAttempt& attempt);
// Applies or holds what git has checked out, and adjusts the index that it is about to save.
void settle_checkout(TrapContext& context, std::string& index, std::size_t hash_size);
// For what no index followed.
void settle_checkout(HeldChanges& held);

// In git_worktrees.cpp.
void require_worktree_addable(TrapContext& context, Call& call, const Resolved& lock);
std::optional<Reply> answer_for_worktree_removal(TrapContext& context, Call& call, const FileAttempt& attempt);

// In git_directory.cpp.
std::optional<Reply> answer_in_git_directory(TrapContext& context, Call& call, const FileAttempt& attempt);

// In git_config.cpp.
Reply save_git_config(TrapContext& context, Call& call, const FileAttempt& rename, const FileDecision& decision);

}  // namespace cordon
