#include "supervisor/traps/files/git.h"

#include <algorithm>
#include <cstdio>

#include "base/path.h"
#include "base/process_table.h"
#include "base/random.h"
#include "policy/rules/git_config.h"
#include "supervisor/traps/files/guard.h"

namespace cordon {
namespace {

// git saves its config by renaming a lock file over it. The sandbox may still hold that file open, so what was
// checked is written to a new one.
Reply replace_git_config(TrapContext& context, Call& call, const Resolved& source, const Resolved& target,
                         const FileDecision& decision) {
  const Grant* source_grant = require_name(context, call, Operation::rename, source);
  require_access(context, call, Operation::read, source, Access::read);
  const auto proposed =
      read_all(open_at(source.parent.get(), source.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), kLargestGitConfig);
  const auto present = target.status ? try_read_file(target.name, kLargestGitConfig, target.parent.get()) : "";
  const mode_t mode = target.status ? target.status->st_mode & 0777 : source.status->st_mode & 0644;
  const auto may_be_planted = [&](const std::string& path) {
    const CanonicalPath traced = trace_path(path);
    // A path through /proc means something else to whoever uses it later.
    const auto writable = [&](const std::string& place) {
      return is_within(place, "/proc") || context.services.anyone_writes(place);
    };
    // git also tries these suffixes.
    return writable(traced.path) || std::ranges::any_of(traced.links, writable) || writable(traced.path + ".git") ||
           writable(traced.path + "/.git");
  };
  const auto objection = proposed && present ? git_config_objection(*present, *proposed, may_be_planted)
                                             : "git's config could not be read";
  if (objection) {
    Verdict verdict = explain_file(context.files(), decision, Access::write, target.path, false);
    verdict.reason = *objection;
    throw Refusal{{Operation::write, target.path, std::move(verdict)}};
  }
  prepare_change(context, decision.grant, target.path);
  prepare_change(context, source_grant, source.path);
  const std::string fresh = target.name + ".cordon-" + random_hex(8);
  const int parent = target.parent.get();
  checked(act(call, [&] {
    const Fd file = open_at(parent, fresh, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file && write_all(file.get(), *proposed) && ::fchmod(file.get(), mode) == 0 &&
        ::renameat(parent, fresh.c_str(), parent, target.name.c_str()) == 0) {
      return ::unlinkat(source.parent.get(), source.name.c_str(), 0);
    }
    const int error = errno;
    ::unlinkat(parent, fresh.c_str(), 0);
    errno = error;
    return -1;
  }));
  note_change(context, decision.grant, Operation::git_config, target.path);
  return Reply::done();
}

std::optional<Reply> save_config(TrapContext& context, Call& call, const FileAttempt& rename) {
  const Resolved& target = rename.target;
  const FileDecision decision = decide_name(context.files(), target.path);
  if (decision.grant == nullptr || decision.restriction == nullptr || !decision.restriction->git_config ||
      rename.flags == RENAME_EXCHANGE || !rename.source->is(S_IFREG) ||
      !(target.is(S_IFREG) || (!target.status && target.name == "config.worktree"))) {
    return std::nullopt;
  }
  return replace_git_config(context, call, *rename.source, target, decision);
}

// git gives up on a checkout if it cannot write a submodule's .git file again. What it writes is dropped, so a
// program that only calls itself git gains nothing.
std::optional<Reply> drop_rewrite(const TrapContext& context, const Call& call, const Resolved& target, int flags) {
  if (target.name != ".git" || !target.is(S_IFREG) || (flags & (O_ACCMODE | O_TRUNC)) != (O_WRONLY | O_TRUNC))
    return std::nullopt;
  const auto [grant, rule] = decide_file(context.files(), target.path, Access::write);
  if (grant == nullptr || rule == nullptr || !rule->git_rewrites ||
      process_facts(call.thread()).value_or(ProcessFacts{}).name != "git") {
    return std::nullopt;
  }
  context.services.on_denial({Operation::write, target.path, {.rule = Rule::rewrite_dropped, .reason = "protected"}},
                             call.thread());
  return Reply::inject(open_path("/dev/null", O_WRONLY), (flags & O_CLOEXEC) != 0);
}

// git tidies up by trying to remove each directory above a deleted file, which is no attempt on them.
std::optional<Reply> excuse_tidying(const TrapContext& context, const Resolved& target, int flags) {
  const bool tidies = flags == AT_REMOVEDIR && target.is(S_IFDIR) &&
                      !decide_name(context.files(), target.path).allowed() &&
                      !list_directory(target.name, target.parent.get()).empty();
  return tidies ? std::optional(Reply::fail(ENOTEMPTY)) : std::nullopt;
}

}  // namespace

std::optional<Reply> answer_for_git(TrapContext& context, Call& call, const FileAttempt& attempt) {
  switch (attempt.kind) {
    case FileAttempt::Kind::open:
      return drop_rewrite(context, call, attempt.target, attempt.flags);
    case FileAttempt::Kind::remove:
      return excuse_tidying(context, attempt.target, attempt.flags);
    case FileAttempt::Kind::rename:
      return save_config(context, call, attempt);
  }
  return std::nullopt;
}

}  // namespace cordon
