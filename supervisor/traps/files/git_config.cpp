// git saves a config by renaming a lock file over it.
#include "policy/rules/git_config.h"

#include <algorithm>

#include "base/path.h"
#include "policy/review/concerns.h"
#include "policy/rules/held_rules.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

bool may_be_planted(const TrapContext& context, const std::string& path) {
  const CanonicalPath traced = trace_path(path);
  // A path through /proc means something else to whoever uses it later.
  const auto writable = [&](const std::string& place) {
    return is_within(place, "/proc") || context.services.anyone_writes(place);
  };
  // git also tries these suffixes.
  return writable(traced.path) || std::ranges::any_of(traced.links, writable) || writable(traced.path + ".git") ||
         writable(traced.path + "/.git");
}

bool is_hooks_path(const GitConfigEntry& entry) {
  return entry.name == "core.hookspath";
}

}  // namespace

Reply save_git_config(TrapContext& context, Call& call, const FileAttempt& rename, const FileDecision& decision) {
  HeldChanges& held = *context.services.held;
  const Resolved& target = rename.target;
  const Content present = read_content(target.path, kLargestGitConfig);
  Content proposed = read_source(context, call, *rename.source, kLargestGitConfig);
  proposed.mode = target.status ? present.mode : proposed.mode & 0644;
  const auto planted = std::bind_front(may_be_planted, std::cref(context));
  // A submodule or a worktree that the run has made.
  const auto fits_new = [&](const GitConfigEntry& entry) {
    if (!decision.restriction->git_directory) return false;
    return entry.name == "core.worktree"
               ? is_fit_work_tree(target.path, entry.value.value_or(""), held.policy.repository.value().toplevel)
               : is_set_at_creation(entry);
  };
  const bool readable = proposed.is(Content::Kind::file) && !present.is(Content::Kind::unknown);
  const auto objection = readable ? git_config_objection(present.bytes, proposed.bytes, planted, fits_new)
                                  : "git's config could not be read";
  if (!objection) {
    apply_content(context, call, target, proposed, Operation::git_config);
    return remove_source(context, call, *rename.source);
  }
  const auto hooks_path = find_git_value(parse_git_config(proposed.bytes).value_or(GitConfig{}), "core.hookspath");
  if (readable && hooks_path && !held.policy.tmpdir.empty() &&
      target.path == held.policy.repository.value().common_dir + "/config" &&
      !git_config_objection(present.bytes, proposed.bytes, planted, is_hooks_path) &&
      installs_hooks(command_line_of(parent_of(call)))) {
    hold_hooks_path(held, target.path, *hooks_path);
    return remove_source(context, call, *rename.source);
  }
  Verdict verdict = explain_file(context.files(), decision, Access::write, target.path, false);
  verdict.reason = *objection;
  throw Refusal{{Operation::write, target.path, std::move(verdict)}};
}

}  // namespace cordon
