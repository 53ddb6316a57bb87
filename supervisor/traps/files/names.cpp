// The calls that make, remove and rename names. The supervisor makes every one itself, and claims its paths so
// that no directory can move between a check and the act.
#include <cstdio>

#include "base/path.h"
#include "supervisor/traps/files/copies.h"
#include "supervisor/traps/files/git.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

// Where a call keeps a path: the argument with its directory descriptor (or none), and the next.
struct PathArgument {
  int directory;
  int path;
};

constexpr PathArgument plain(int path) {
  return {-1, path};
}

constexpr PathArgument at(int directory) {
  return {directory, directory + 1};
}

int directory_of(const Call& call, PathArgument where) {
  return where.directory < 0 ? AT_FDCWD : call.integer(where.directory);
}

Resolved resolve_directory(TrapContext& context, Call& call, PathArgument where) {
  Resolved target = context.resolve(call, directory_of(call, where), where.path, LastLink::always_keep);
  if (target.error != 0 && !target.name_failed) throw CallError{target.error};
  return target;
}

Resolved resolve_name(TrapContext& context, Call& call, PathArgument where) {
  Resolved target = resolve_directory(context, call, where);
  if (target.error != 0) throw CallError{target.error};
  return target;
}

Resolved resolve_new_name(TrapContext& context, Call& call, PathArgument where) {
  Resolved target = resolve_name(context, call, where);
  // Before any right is looked at, as `mkdir -p` expects of the directories above a grant.
  if (target.status) throw CallError{EEXIST};
  return target;
}

// A symlink at a granted file's name would redirect the next run's grant.
void require_fit_for_grant(const Grant* grant, const std::string& path, mode_t type) {
  if (grant == nullptr || grant->kind != GrantKind::file || type == S_IFREG) return;
  if (type == S_IFDIR && path != grant->path) return;
  throw Refusal{{Operation::create,
                 path,
                 {.rule = Rule::file_grant, .reason = "only a regular file is granted here", .origin = grant->origin}}};
}

Reply change_name(TrapContext& context, Call& call, const Operation& operation, const Resolved& target, mode_t type,
                  const std::function<long(int, const char*)>& action, const std::string& link_text = "") {
  if (type != 0 && operation != Operation::link) {
    call.claims.take(target.path, Claim::name);
    const FileAttempt attempt{.kind = FileAttempt::Kind::make, .target = target, .mode = type, .link_text = link_text};
    if (auto reply = answer_for_git(context, call, attempt)) return std::move(*reply);
  }
  const Grant* grant = require_name(context, call, operation, target);
  if (type != 0) require_fit_for_grant(grant, target.path, type);
  if (type == S_IFLNK) require_symlink_harmless(context, target.path);
  prepare_change(context, grant, target.path);
  if (act(call, [&] { return action(target.parent.get(), target.spelled_name.c_str()); }) < 0)
    return Reply::fail(errno);
  note_change(context, grant, operation, target.path);
  return Reply::done();
}

Reply make_directory(TrapContext& context, Call& call, PathArgument where) {
  const Resolved target = resolve_new_name(context, call, where);
  const mode_t mode = creation_mode(context, call, static_cast<mode_t>(call.argument(where.path + 1)));
  return change_name(context, call, Operation::mkdir, target, S_IFDIR,
                     [&](int parent, const char* name) { return ::mkdirat(parent, name, mode); });
}

Reply make_node(TrapContext& context, Call& call, PathArgument where) {
  const Resolved target = resolve_new_name(context, call, where);
  const mode_t mode = creation_mode(context, call, static_cast<mode_t>(call.argument(where.path + 1)));
  if (S_ISCHR(mode) || S_ISBLK(mode)) return Reply::fail(EPERM);
  return change_name(context, call, Operation::create, target, (mode & S_IFMT) == 0 ? S_IFREG : mode & S_IFMT,
                     [&](int parent, const char* name) { return ::mknodat(parent, name, mode, 0); });
}

Reply make_symlink(TrapContext& context, Call& call, PathArgument where) {
  const std::string text = call.string(0);
  if (text.empty()) return Reply::fail(ENOENT);
  const Resolved target = resolve_name(context, call, where);
  if (target.status && !is_removed_for_git(context, target.path)) return Reply::fail(EEXIST);
  return change_name(
      context, call, Operation::symlink, target, S_IFLNK,
      [&](int parent, const char* name) { return ::symlinkat(text.c_str(), parent, name); }, text);
}

// Where any removal is allowed, there is no need to look at what is removed.
std::optional<Reply> remove_without_walk(TrapContext& context, Call& call, PathArgument where, int flags) {
  const auto plain = find_plain_name(context, call, directory_of(call, where), call.string(where.path));
  if (!plain) return std::nullopt;
  const Fd parent(open_without_links(AT_FDCWD, std::string(parent_path(plain->path)).c_str(), O_PATH | O_DIRECTORY));
  if (!parent) return std::nullopt;
  const std::string name(base_name(plain->path));
  Reply reply = Reply::of(act(call, [&] { return ::unlinkat(parent.get(), name.c_str(), flags); }));
  if (reply.value == 0) note_change(context, plain->grant, Operation::remove, plain->path);
  return reply;
}

Reply remove_name(TrapContext& context, Call& call, PathArgument where, int flags) {
  if ((flags & ~AT_REMOVEDIR) != 0) return Reply::fail(EINVAL);
  if (std::optional<Reply> reply = remove_without_walk(context, call, where, flags)) return std::move(*reply);
  const Resolved target = resolve_name(context, call, where);
  const auto remove = [flags](int parent, const char* name) { return ::unlinkat(parent, name, flags); };
  if (target.ends_in_dots())
    return Reply::fail(flags == 0 ? EISDIR : target.spelled_name.starts_with("..") ? ENOTEMPTY : EINVAL);
  if (!target.status) return Reply::fail(ENOENT);
  if (target.is(S_IFSOCK) && find_socket_grant(context.files(), target.path, true) != nullptr &&
      decide_name(context.files(), target.path).restriction == nullptr) {
    return Reply::of(act(call, [&] { return remove(target.parent.get(), target.spelled_name.c_str()); }));
  }
  if (auto reply = answer_for_git(context, call, {FileAttempt::Kind::remove, target, flags})) return std::move(*reply);
  return change_name(context, call, Operation::remove, target, 0, remove);
}

// A file must not become readable by moving out of a tree that may only be written.
void require_no_gain(const TrapContext& context, const std::string& from, const std::string& to) {
  const FilePolicy& files = context.files();
  if (!decide_file(files, from, Access::read).allowed() && decide_file(files, to, Access::read).allowed()) {
    throw CallError{EXDEV};
  }
}

Reply make_link(TrapContext& context, Call& call, PathArgument from, PathArgument to, int flags) {
  if ((flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) != 0) return Reply::fail(EINVAL);
  const std::string path = call.string(from.path);
  const LastLink last = (flags & AT_SYMLINK_FOLLOW) != 0 ? LastLink::follow : LastLink::keep;
  const Resolved source = path.empty() && (flags & AT_EMPTY_PATH) != 0
                              ? resolve_descriptor(call, directory_of(call, from))
                              : resolve(call, context.keeper, directory_of(call, from), path, last);
  if (!source.status) return Reply::fail(source.error != 0 ? source.error : ENOENT);
  if (source.has_trailing_slash() && !source.is(S_IFDIR)) return Reply::fail(ENOTDIR);
  const Resolved target = resolve_new_name(context, call, to);
  if (target.has_trailing_slash()) return Reply::fail(ENOENT);
  if (source.is(S_IFDIR)) return Reply::fail(EPERM);
  if (auto reply = answer_for_git(context, call, {FileAttempt::Kind::link, target, 0, &source}))
    return std::move(*reply);
  // A second name is a way to write the file. EXDEV makes git, pnpm and cp fall back to copying.
  const FileDecision decision = decide_file(context.files(), source.path, Access::write);
  if (decision.grant == nullptr && decision.restriction == nullptr) return Reply::fail(EXDEV);
  const Grant* grant = require_access(context, call, Operation::link, source, Access::write);
  require_no_gain(context, source.path, target.path);
  require_no_socket_smuggled(context, source, target.path);
  // Through a name in a temp directory the file could be written unseen.
  if (source.status->st_nlink > 0) prepare_change(context, grant, source.path);
  // Another run may have put a symlink there by now, so the type is that of what will be linked.
  const Fd handle = source.open_handle();
  const mode_t type = status_of(handle.get()).value_or(FileStatus{.st_mode = S_IFLNK}).st_mode & S_IFMT;
  if (type != S_IFREG && find_git_directory(context.files(), target.path) != nullptr) return Reply::fail(EXDEV);
  return change_name(context, call, Operation::link, target, type, [&](int parent, const char* name) {
    return ::linkat(AT_FDCWD, own_fd_path(handle.get()).c_str(), parent, name, AT_SYMLINK_FOLLOW);
  });
}

void require_move(TrapContext& context, const Resolved& source, const Resolved& target, const Grant* target_grant) {
  require_fit_for_grant(target_grant, target.path, source.status->st_mode & S_IFMT);
  require_movable(context, source, target.path);
  require_no_socket_smuggled(context, source, target.path);
  require_no_gain(context, source.path, target.path);
}

Reply rename_name(TrapContext& context, Call& call, PathArgument from, PathArgument to, int flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) {
    return Reply::fail((flags & ~RENAME_NOREPLACE) == RENAME_WHITEOUT ? EPERM : EINVAL);
  }
  const bool exchange = flags == RENAME_EXCHANGE;
  // In the kernel's order: both directories, then both names.
  const Resolved source = resolve_directory(context, call, from);
  const Resolved target = resolve_directory(context, call, to);
  if (source.ends_in_dots()) return Reply::fail(EBUSY);
  if (target.ends_in_dots()) return Reply::fail(flags == RENAME_NOREPLACE ? EEXIST : EBUSY);
  if (auto reply = flags == 0 ? rename_copy(context, call, source, target) : std::nullopt) return std::move(*reply);
  if (!source.status) return Reply::fail(source.name_failed ? source.error : ENOENT);
  if (target.name_failed || (exchange && !target.status))
    return Reply::fail(target.name_failed ? target.error : ENOENT);
  if (flags == RENAME_NOREPLACE && target.status) return Reply::fail(EEXIST);

  call.claims.take(source.path, Claim::move);
  call.claims.take(target.path, Claim::move);
  if (auto reply = answer_for_git(context, call, {FileAttempt::Kind::rename, target, flags, &source}))
    return std::move(*reply);
  const Grant* source_grant = require_name(context, call, Operation::rename, source);
  const Grant* target_grant =
      require_name(context, call, source.is(S_IFREG) ? Operation::create : Operation::rename, target);
  const auto source_held = hold_still(context, call, source, target.path, exchange);
  const auto target_held = exchange ? hold_still(context, call, target, source.path, exchange) : nullptr;
  require_move(context, source, target, target_grant);
  if (exchange) require_move(context, target, source, source_grant);

  const bool saves_source = is_under_rollback(context, source_grant);
  const bool saves_target = is_under_rollback(context, target_grant);
  const JournalHooks* journal = saves_source || saves_target ? &*context.services.journal : nullptr;
  if (const int error = journal != nullptr
                            ? journal->before_rename(source.path, saves_source, target.path, saves_target, exchange)
                            : 0) {
    return Reply::fail(error);
  }
  Reply reply = Reply::of(act(call, [&] {
    return ::renameat2(source.parent.get(), source.spelled_name.c_str(), target.parent.get(),
                       target.spelled_name.c_str(), static_cast<unsigned>(flags));
  }));
  if (journal != nullptr) journal->after_rename(reply.value == 0);
  if (reply.value == 0) {
    note_change(context, source_grant, Operation::rename, source.path);
    note_change(context, target_grant, target.status ? Operation::rename : Operation::rename_to_new, target.path);
  }
  return reply;
}

}  // namespace

// clang-format off
Reply trap_mkdir(TrapContext& t, Call& c) { return make_directory(t, c, plain(0)); }
Reply trap_mkdirat(TrapContext& t, Call& c) { return make_directory(t, c, at(0)); }
Reply trap_mknod(TrapContext& t, Call& c) { return make_node(t, c, plain(0)); }
Reply trap_mknodat(TrapContext& t, Call& c) { return make_node(t, c, at(0)); }
Reply trap_symlink(TrapContext& t, Call& c) { return make_symlink(t, c, plain(1)); }
Reply trap_symlinkat(TrapContext& t, Call& c) { return make_symlink(t, c, at(1)); }
Reply trap_unlink(TrapContext& t, Call& c) { return remove_name(t, c, plain(0), 0); }
Reply trap_rmdir(TrapContext& t, Call& c) { return remove_name(t, c, plain(0), AT_REMOVEDIR); }
Reply trap_unlinkat(TrapContext& t, Call& c) { return remove_name(t, c, at(0), c.integer(2)); }
Reply trap_link(TrapContext& t, Call& c) { return make_link(t, c, plain(0), plain(1), 0); }
Reply trap_linkat(TrapContext& t, Call& c) { return make_link(t, c, at(0), at(2), c.integer(4)); }
Reply trap_rename(TrapContext& t, Call& c) { return rename_name(t, c, plain(0), plain(1), 0); }
Reply trap_renameat(TrapContext& t, Call& c) { return rename_name(t, c, at(0), at(2), 0); }
Reply trap_renameat2(TrapContext& t, Call& c) { return rename_name(t, c, at(0), at(2), c.integer(4)); }
// clang-format on

}  // namespace cordon
