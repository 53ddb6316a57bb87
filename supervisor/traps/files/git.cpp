#include "supervisor/traps/files/git.h"

#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

using Kind = FileAttempt::Kind;

[[noreturn]] void refuse_unkept(const std::string& path, const Error& error) {
  throw Refusal{{Operation::write,
                 path,
                 {.rule = Rule::held, .reason = std::string("it could not be kept for review: ") + error.what()}}};
}

// git gives up on a checkout if it cannot write a submodule's .git file again. What it writes is dropped, so a
// program that only calls itself git gains nothing.
std::optional<Reply> drop_rewrite(const TrapContext& context, const Call& call, const FileAttempt& open) {
  if (!open.target.is(S_IFREG) || (open.flags & (O_ACCMODE | O_TRUNC)) != (O_WRONLY | O_TRUNC) || !is_git(call))
    return std::nullopt;
  context.services.on_denial(
      {Operation::write, open.target.path, {.rule = Rule::rewrite_dropped, .reason = "protected"}}, call.thread());
  return Reply::inject(open_path("/dev/null", O_WRONLY), (open.flags & O_CLOEXEC) != 0);
}

// git tidies up by trying to remove each directory above a deleted file, which is no attempt on them.
bool only_tidies(const TrapContext& context, const FileAttempt& attempt) {
  const Resolved& target = attempt.target;
  return attempt.flags == AT_REMOVEDIR && target.is(S_IFDIR) && !decide_name(context.files(), target.path).allowed() &&
         !list_directory(target.name, target.parent.get()).empty();
}

bool saves_config(const FileAttempt& attempt) {
  const Resolved& target = attempt.target;
  return attempt.kind == Kind::rename && attempt.flags != RENAME_EXCHANGE && attempt.source->is(S_IFREG) &&
         (target.is(S_IFREG) || (!target.status && target.name == "config.worktree"));
}

std::optional<Reply> answer_for_protected(TrapContext& context, Call& call, const FileAttempt& attempt,
                                          const Restriction& rule) {
  if (rule.git_config && saves_config(attempt))
    return save_git_config(context, call, attempt, decide_name(context.files(), attempt.target.path));
  if (rule.git_rewrites && attempt.kind == Kind::open) return drop_rewrite(context, call, attempt);
  if (auto reply = answer_for_installer(context, call, attempt)) return reply;
  if (auto reply = answer_for_settings(context, call, attempt)) return reply;
  return answer_for_checkout(context, call, attempt);
}

bool is_users_work(const Grant* grant) {
  return grant == nullptr || grant->kind == GrantKind::tree || grant->kind == GrantKind::file;
}

void before_move(const TrapContext& context, const Resolved& source, const std::string& destination) {
  const FileDecision decision = decide_name(context.files(), destination);
  if (!decision.allowed() || !decide_name(context.files(), source.path).allowed()) return;
  keep_for_review(context, decide_name(context.files(), source.path).grant, source.path);
  keep_for_review(context, decision.grant, destination);
  if (source.is(S_IFDIR) && is_users_work(decision.grant))
    context.services.held->trail.before_directory_move(source.path, destination);
}

std::optional<Reply> answer(TrapContext& context, Call& call, const FileAttempt& attempt) {
  const Resolved& target = attempt.target;
  // Each git opens this as it starts, and must then find the files as the last program left them.
  if (HeldChanges& held = *context.services.held; held.writes.any() && target.path == "/dev/null") {
    const std::lock_guard lock(held.mutex);
    held.writes.finish_closed();
  }
  if (attempt.kind == Kind::remove) {
    if (only_tidies(context, attempt)) return Reply::fail(ENOTEMPTY);
    if (auto reply = answer_for_worktree_removal(context, call, attempt)) return reply;
  }
  if (const Restriction* rule = find_default_protection(context, target.path)) {
    if (auto reply = answer_for_protected(context, call, attempt, *rule)) return reply;
  }
  if (auto reply = answer_in_git_directory(context, call, attempt)) return reply;
  // The file can then be changed by the new name.
  if (attempt.kind == Kind::link && is_users_work(decide_name(context.files(), attempt.source->path).grant))
    context.services.held->trail.changed(attempt.source->path, false);
  if (attempt.kind == Kind::rename) before_move(context, *attempt.source, target.path);
  if (attempt.kind == Kind::rename && attempt.flags == RENAME_EXCHANGE)
    before_move(context, target, attempt.source->path);
  return std::nullopt;
}

}  // namespace

std::optional<Reply> answer_for_git(TrapContext& context, Call& call, const FileAttempt& attempt) {
  if (context.services.held == nullptr || !attempt.target.parent || attempt.target.error != 0) return std::nullopt;
  if (sets_settings_aside(context, attempt)) return Reply::done();
  try {
    return answer(context, call, attempt);
  } catch (const Error& error) {
    refuse_unkept(attempt.target.path, error);
  }
}

bool concerns_git(const TrapContext& context, const std::string& path) {
  return find_git_directory(context.files(), path) != nullptr || RunTrail::is_watched(path);
}

bool is_removed_for_git(const TrapContext& context, const std::string& path) {
  if (context.services.held == nullptr) return false;
  const std::lock_guard lock(context.services.held->mutex);
  return context.services.held->checked_out.contains(path);
}

void keep_for_review(const TrapContext& context, const Grant* grant, const std::string& path) {
  try {
    if (context.services.held != nullptr && is_users_work(grant)) context.services.held->trail.before_change(path);
  } catch (const Error& error) {
    refuse_unkept(path, error);
  }
}

}  // namespace cordon
