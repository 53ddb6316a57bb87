#pragma once

#include <string_view>

#include "supervisor/traps/context.h"

// The checks that stand between a resolved path and the call that the supervisor makes on it.
// Each `require` returns the grant that allows the operation, or null if a person did, or throws Refusal.
// It also claims the path, so it may throw Restart: make every check before the first change.
namespace cordon {

// Reading or writing what the name refers to.
const Grant* require_access(TrapContext& context, const Caller& caller, const Operation& operation,
                            const Resolved& target, Access access);

// Creating, removing or replacing the name.
const Grant* require_name(TrapContext& context, const Caller& caller, const Operation& operation,
                          const Resolved& target);

// A name that may be made or removed with nothing else to check or save first, provided that the call refuses symlinks.
struct PlainName {
  const Grant* grant;
  std::string path;
};
std::optional<PlainName> find_plain_name(const TrapContext& context, Caller& caller, int directory,
                                         const std::string& path);

// Null if another run can write at `path`.
[[nodiscard]] TreeLock lock_tree(const TrapContext& context, const Caller& caller, const std::string& path);

// A move is judged by what its source is and holds. Call this first, and keep the result until the move is made: where
// it matters, the source then cannot change meanwhile. Throws EXDEV if it could, so that the caller copies instead.
[[nodiscard]] TreeLock hold_still(const TrapContext& context, Caller& caller, const Resolved& source,
                                  const std::string& destination, bool exchange);

// Refuses if putting `source` at `destination` would move a restricted path, or bring something into one's place.
void require_movable(const TrapContext& context, const Resolved& source, const std::string& destination);

// Refuses to bring one of the host's sockets, or a directory that may hold one, to where sockets are granted.
void require_no_socket_smuggled(const TrapContext& context, const Resolved& source, const std::string& destination);

// Looks for the other names of restricted files, unless that has been done. Call it before a directory is closed.
void note_linked_restricted(TrapContext& context);

// Refuses a symlink where a restricted path expects a directory.
void require_symlink_harmless(const TrapContext& context, const std::string& path);

[[noreturn]] void refuse_by(const TrapContext& context, const Operation& operation, const std::string& path,
                            const Restriction& restriction);

bool is_under_rollback(const TrapContext& context, const Grant* grant);

// Saves the path's present state, for rollback and for review. Throws Refusal if that fails.
void prepare_change(TrapContext& context, const Grant* grant, const std::string& path);
// For a change that needs no review.
void prepare_rollback(TrapContext& context, const Grant* grant, const std::string& path);
void note_change(TrapContext& context, const Grant* grant, const Operation& operation, const std::string& path);

// Makes the caller's umask apply to the next creation, and returns the mode to pass.
mode_t creation_mode(const TrapContext& context, Caller& caller, mode_t mode);

// True for a pipe, a socket or a memfd, which have no place in the file system.
bool is_anonymous(const Resolved& target);

}  // namespace cordon
