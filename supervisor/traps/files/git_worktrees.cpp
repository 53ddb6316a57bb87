// `git worktree add` and `remove` either work or change nothing.
#include <algorithm>
#include <climits>

#include "base/path.h"
#include "policy/rules/held_rules.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestEnvironment = std::size_t{1} << 20;

// Where the user typed the command: git has moved to the top of the work tree since.
std::string typed_in(Call& call) {
  const std::string text = read_all(call.open_proc("environ", O_RDONLY).get(), kLargestEnvironment).value_or("");
  return join_path(call.proc_link(AT_FDCWD).value_or("/"), parse_environment(split(text, '\0'))["GIT_PREFIX"]);
}

std::string pointer_of(const std::string& own_dir) {
  return lexical_path(join_path(own_dir, trim(read_content(own_dir + "/gitdir", PATH_MAX).bytes)));
}

bool leads_to(const std::string& pointer, const std::string& own_dir) {
  const auto content = read_content(pointer, PATH_MAX);
  const std::string_view text = content.bytes;
  const std::string_view prefix = "gitdir: ";
  return text.starts_with(prefix) &&
         canonical_path(join_path(parent_path(pointer), trim(text.substr(prefix.size())))) == own_dir;
}

Reply remove_now(TrapContext& context, Call& call, const std::string& path, int flags) {
  const Grant* grant = decide_name(context.files(), path).grant;
  const Fd parent = checked(Fd(open_without_links(AT_FDCWD, std::string(parent_path(path)).c_str(), O_PATH)));
  const std::string name(base_name(path));
  prepare_rollback(context, grant, path);
  if (act(call, [&] { return ::unlinkat(parent.get(), name.c_str(), flags); }) != 0) return Reply::fail(errno);
  note_change(context, grant, Operation::remove, path);
  return Reply::done();
}

}  // namespace

// git makes the branch first, in a process of its own.
void require_worktree_addable(TrapContext& context, Call& call, const Resolved& lock) {
  if (!contains(lock.path, "/refs/heads/") && !contains(lock.path, "/reftable/")) return;
  const WorktreeCommand command = parse_worktree_command(command_line_of(parent_of(call)));
  const Strings own = command.verb == "add" ? command_line_of(call.thread()) : Strings{};
  if (own.size() < 2 || own[1] != "branch" || command.path.empty()) return;
  const std::string place = canonical_path(join_path(typed_in(call), command.path));
  std::string first_new = place + "/.git";
  while (!exists(std::string(parent_path(first_new)))) first_new = parent_path(first_new);
  require_name(context, call, Operation::mkdir, {.path = first_new});
  if (decide_name(context.files(), place + "/.git").restriction != nullptr)
    require_name(context, call, Operation::create, {.path = place + "/.git"});
}

std::optional<Reply> answer_for_worktree_removal(TrapContext& context, Call& call, const FileAttempt& attempt) {
  const std::optional<GitLayout>& repository = context.services.held->policy.repository;
  const std::string& path = attempt.target.path;
  if (!repository) return std::nullopt;
  const std::string worktrees = repository->common_dir + "/worktrees";
  const bool is_protected = find_default_protection(context, path) != nullptr;
  const bool in_own_dir = path != worktrees && is_within(path, worktrees);
  if ((!is_protected && !in_own_dir) || !is_git(call)) return std::nullopt;
  const bool removes = parse_worktree_command(command_line_of(call.thread())).verb == "remove";
  call.claims.take(path, Claim::name);
  if (in_own_dir) {
    const std::string own_dir = path.substr(0, path.find('/', worktrees.size() + 1));
    const std::string pointer = pointer_of(own_dir);
    const bool in_use = own_dir == repository->git_dir || (base_name(pointer) == ".git" && exists(pointer));
    // git goes on to this directory even if it could not remove the work tree.
    if (in_use && removes) require_name(context, call, Operation::remove, {.path = own_dir + "/gitdir"});
    return is_protected && !in_use ? std::optional(remove_now(context, call, path, attempt.flags)) : std::nullopt;
  }
  for (const std::string& name : removes ? list_directory(worktrees) : Strings{}) {
    const std::string own_dir = join_path(worktrees, name);
    const std::string pointer = pointer_of(own_dir);
    const std::string_view work_tree = parent_path(pointer);
    if (base_name(pointer) != ".git" || !is_within(path, work_tree) || is_within(repository->toplevel, work_tree) ||
        is_within(repository->common_dir, work_tree) || find_default_protection(context, pointer) == nullptr ||
        (exists(pointer) && !leads_to(pointer, own_dir))) {
      continue;
    }
    // An earlier run may have made any directory pass for a worktree. So only what git has in each of them may go.
    const Restriction* twin = find_default_protection(context, repository->toplevel + path.substr(work_tree.size()));
    if (path != pointer && (twin == nullptr || twin->origin.kind != Origin::Kind::cordon)) continue;
    // Without its .git file it is no work tree, so its hooks are nobody's.
    if (path != pointer && exists(pointer) && remove_now(context, call, pointer, 0).value != 0) return std::nullopt;
    return remove_now(context, call, path, attempt.flags);
  }
  return std::nullopt;
}

}  // namespace cordon
