#include "supervisor/traps/files/guard.h"

#include <algorithm>

#include "base/interruption.h"
#include "base/path.h"
#include "child/ruleset.h"
#include "supervisor/traps/files/git.h"

namespace cordon {
namespace {

constexpr int kDeepestScan = 256;

using Visit = std::function<bool(const std::string& relative, const FileStatus&)>;

// Visits what lies beneath `directory`, entering those directories for which `visit` is true.
// False if some part could not be seen.
bool scan(int directory, const std::string& prefix, const Visit& visit, int depth = 0) {
  const Fd listed = open_at(directory, ".", O_RDONLY | O_DIRECTORY);
  if (!listed || depth > kDeepestScan || thread_is_ending()) return false;
  bool whole = true;
  for (const std::string& name : list_directory(".", listed.get())) {
    const auto status = link_status_of(name, listed.get());
    whole = whole && (status || errno == ENOENT);  // another run may have closed the directory just now
    const std::string relative = prefix + name;
    if (!status || !visit(relative, *status) || !S_ISDIR(status->st_mode)) continue;
    const Fd inner = open_at(listed.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    whole = inner && scan(inner.get(), relative + "/", visit, depth + 1) && whole;
  }
  return whole;
}

// One walk serves all the rules that start in the same tree.
std::map<FileId, const Restriction*> find_linked_restricted(const FilePolicy& files) {
  std::map<std::string, std::vector<const Restriction*>> by_root;
  for (const Restriction& rule : files.restrictions) by_root[rule.pattern.root()].push_back(&rule);
  std::map<FileId, const Restriction*> found;
  for (auto& entry : by_root) {
    const std::string& root = entry.first;
    std::vector<const Restriction*>& rules = entry.second;
    const Visit note = [&](const std::string& path, const FileStatus& status) {
      const bool linked = S_ISREG(status.st_mode) && status.st_nlink > 1;
      for (const Restriction* rule : rules) {
        if (S_ISDIR(status.st_mode) && rule->reach(path) != Reach::none) return true;
        if (!linked || rule->reach(path) != Reach::covered) continue;
        const Restriction*& known = found[file_id(status)];
        if (known == nullptr || (rule->hides && !known->hides)) known = rule;
      }
      return false;
    };
    const auto status = link_status_of(root);
    if (!status || !note(root, *status)) continue;
    // cordon's own trees are large, and it makes no links into them.
    std::erase_if(rules, [](const Restriction* rule) { return rule->lifting == Lifting::never; });
    if (!rules.empty()) scan(open_path(root, O_PATH | O_DIRECTORY).get(), root == "/" ? root : root + "/", note);
  }
  return found;
}

// A restriction that reaches the file by another name: a symlink that a glob matches, or a hard link.
const Restriction* find_by_other_name(TrapContext& context, const Resolved& target, const Grant& grant,
                                      bool hiding_only) {
  const FilePolicy& files = context.files();
  if (const Restriction* rule = find_matched_link(files, target.links, hiding_only)) return rule;
  if (!target.is(S_IFREG) || target.status->st_nlink < 2 || (hiding_only && !files.hides_by_name)) return nullptr;
  // The search may walk the project, and every program reads some linked file of the system as it starts.
  if (hiding_only && find_restriction(files.restrictions, grant.path, Reach::passing, true) == nullptr) return nullptr;
  if (hiding_only && !includes(grant.access, Access::write) && context.plan.is_split(grant)) return nullptr;
  note_linked_restricted(context);
  const auto found = context.linked_restricted->find(file_id(*target.status));
  return found != context.linked_restricted->end() && (found->second->hides || !hiding_only) ? found->second : nullptr;
}

bool was_approved(const Caller& caller, const std::string& path, Access access) {
  return std::ranges::any_of(caller.approved,
                             [&](auto& entry) { return entry.first == path && includes(entry.second, access); });
}

const Grant* settle(const TrapContext& context, const Caller& caller, const Operation& operation,
                    const Resolved& target, Access access, FileDecision decision, bool changes_name) {
  if (operation == Operation::bind && decision.allowed())
    decision.restriction = find_git_directory(context.files(), target.path);
  if (decision.allowed()) return decision.grant;
  if (decision.grant != nullptr && decision.restriction->git_directory &&
      may_touch_git_entry(context, operation, target, *decision.restriction)) {
    return decision.grant;
  }
  if (decision.restriction == nullptr && was_approved(caller, target.path, access)) return nullptr;
  // A grant on one file lets it be created and saved, but a directory or a symlink needs the directory above.
  const bool needs_parent = changes_name && operation != Operation::create && decision.restriction == nullptr;
  const std::string_view fix_path = needs_parent ? parent_path(target.path) : target.path;
  Verdict verdict = explain_file(context.files(), decision, access, fix_path, needs_parent || target.is(S_IFDIR));
  if (is_within(target.path, "/proc") || is_within(target.path, "/dev/pts")) {
    verdict.fix = {};
    verdict.approvable = false;
  }
  throw Refusal{{operation, target.path, std::move(verdict)}, access};
}

}  // namespace

const Grant* require_access(TrapContext& context, const Caller& caller, const Operation& operation,
                            const Resolved& target, Access access) {
  caller.claims.take(target.path, Claim::use);
  FileDecision decision = decide_file(context.files(), target.path, access);
  if (decision.allowed())
    decision.restriction = find_by_other_name(context, target, *decision.grant, access == Access::read);
  return settle(context, caller, operation, target, access, decision, false);
}

const Grant* require_name(TrapContext& context, const Caller& caller, const Operation& operation,
                          const Resolved& target) {
  caller.claims.take(target.path, Claim::name);
  return settle(context, caller, operation, target, Access::write, decide_name(context.files(), target.path), true);
}

std::optional<PlainName> find_plain_name(const TrapContext& context, Caller& caller, int directory,
                                         const std::string& path) {
  // What dots and slashes mean depends on what is there.
  const std::string_view name = base_name(path);
  if (name.empty() || name == "." || contains(path, "..") || context.services.journal.has_value()) return std::nullopt;
  const std::string spelled = spell_from_root(caller, directory, path);
  if (spelled.empty()) return std::nullopt;
  std::string normal = lexical_path(spelled);
  const FileDecision decision = decide_name(context.files(), normal);
  if (!decision.allowed() || decision.grant->kind != GrantKind::tree || concerns_git(context, normal))
    return std::nullopt;
  caller.claims.take(normal, Claim::name);
  return PlainName{decision.grant, std::move(normal)};
}

void refuse_by(const TrapContext& context, const Operation& operation, const std::string& path,
               const Restriction& restriction) {
  const FileDecision decision{decide_file(context.files(), path, Access::write).grant, &restriction};
  throw Refusal{{operation, path, explain_file(context.files(), decision, Access::write, path, false)}};
}

void note_linked_restricted(TrapContext& context) {
  const std::lock_guard lock(context.walk_mutex);
  if (!context.linked_restricted) context.linked_restricted = find_linked_restricted(context.files());
}

void require_no_socket_smuggled(const TrapContext& context, const Resolved& source, const std::string& destination) {
  const FilePolicy& files = context.files();
  const auto overlaps = [&](const SocketGrant& grant) {
    return is_within(grant.path, destination) || is_within(destination, grant.path);
  };
  if (std::ranges::none_of(files.sockets, overlaps)) return;
  const Visit check = [&](const std::string& relative, const FileStatus& status) {
    const std::string from = join_path(source.path, relative);
    if (!S_ISSOCK(status.st_mode) || context.sockets.has_path(status)) return true;
    Verdict verdict = socket_verdict(files, from);
    if (!verdict.allowed) throw Refusal{{Operation::rename, from, std::move(verdict)}};
    return true;
  };
  check("", *source.status);
  if (source.is(S_IFDIR) && !scan(source.open_handle().get(), "", check)) throw CallError{EACCES};
}

void require_symlink_harmless(const TrapContext& context, const std::string& path) {
  for (const auto* rules : {&context.files().restrictions, &context.files().inactive}) {
    if (const Restriction* rule = find_restriction(*rules, path, Reach::ancestor))
      refuse_by(context, Operation::symlink, path, *rule);
  }
}

TreeLock lock_tree(const TrapContext& context, const Caller& caller, const std::string& path) {
  // The run's locks share one open file, so they do not exclude each other.
  caller.claims.take("tree locks", Claim::turn);
  return context.services.lock_tree(path);
}

TreeLock hold_still(const TrapContext& context, Caller& caller, const Resolved& source, const std::string& destination,
                    bool exchange) {
  const FilePolicy& files = context.files();
  if (!context.plan.has_landlock() || !moves_nearer_restriction(files, source.path, destination)) return nullptr;
  if (!source.is(S_IFDIR) && !exchange) {
    caller.nested_rulesets.push_back(std::make_shared<Fd>(ruleset_moving_no_directory(!source.is(S_IFLNK))));
    return nullptr;
  }
  // Where the kernel makes files, an open that was answered long ago may only now be making one.
  const Grant* grant = decide_name(files, source.path).grant;
  if (grant == nullptr || grant->kind != GrantKind::tree ||
      context.services.for_any_plan(&Plan::lies_in_unguarded_grant, source.path))
    throw CallError{EXDEV};
  auto exclusive = lock_tree(context, caller, source.path);
  if (!exclusive) throw CallError{EXDEV};
  return exclusive;
}

void require_movable(const TrapContext& context, const Resolved& source, const std::string& destination) {
  const FilePolicy& files = context.files();
  if (source.is(S_IFLNK)) require_symlink_harmless(context, destination);
  if (!source.is(S_IFDIR)) return;
  if (context.services.for_any_plan(&Plan::holds_unguarded_grant, source.path)) {
    throw Refusal{{Operation::rename,
                   source.path,
                   {.rule = Rule::granted_root, .reason = "it holds a granted path, whose rights would move with it"}}};
  }
  std::vector<Restriction> near;
  for (const auto* rules : {&files.restrictions, &files.inactive}) {
    std::ranges::copy_if(*rules, std::back_inserter(near), [&](const Restriction& rule) {
      return rule.reach(source.path) != Reach::none || rule.reach(destination) != Reach::none;
    });
  }
  if (near.empty()) return;
  const Visit check = [&](const std::string& relative, const FileStatus& status) {
    const std::string from = join_path(source.path, relative);
    const std::string to = join_path(destination, relative);
    if (const Restriction* rule = find_restriction(near, from, Reach::covered))
      refuse_by(context, Operation::rename, from, *rule);
    const Reach forbidden = S_ISLNK(status.st_mode) ? Reach::ancestor : Reach::covered;
    if (const Restriction* rule = find_restriction(near, to, forbidden))
      refuse_by(context, Operation::rename, to, *rule);
    return find_restriction(near, from, Reach::passing) != nullptr ||
           find_restriction(near, to, Reach::passing) != nullptr;
  };
  if (!scan(source.open_handle().get(), "", check)) refuse_by(context, Operation::rename, source.path, near.front());
}

bool is_under_rollback(const TrapContext& context, const Grant* grant) {
  return context.services.journal.has_value() &&
         (grant == nullptr || grant->kind == GrantKind::tree || grant->kind == GrantKind::file);
}

void prepare_change(TrapContext& context, const Grant* grant, const std::string& path) {
  keep_for_review(context, grant, path);
  prepare_rollback(context, grant, path);
}

void prepare_rollback(TrapContext& context, const Grant* grant, const std::string& path) {
  if (!is_under_rollback(context, grant)) return;
  if (const int error = context.services.journal->before_change(path)) {
    throw Refusal{
        {Operation::write, path, {.rule = Rule::rollback_failed, .reason = "its old content could not be saved"}},
        Access::none,
        error};
  }
}

void note_change(TrapContext& context, const Grant* grant, const Operation& operation, const std::string& path) {
  if (grant == nullptr || grant->kind == GrantKind::tree || grant->kind == GrantKind::file) {
    context.services.on_change(operation, path);
  }
}

mode_t creation_mode(const TrapContext& context, Caller& caller, mode_t mode) {
  // The kernel's own handling is better where it can be had: a default ACL overrides the umask.
  if (!context.private_cwd) return mode & ~caller.umask();
  ::umask(caller.umask());
  return mode;
}

bool is_anonymous(const Resolved& target) {
  if (!target.object) return false;
  if (!target.path.starts_with('/')) return target.is(S_IFIFO) || target.is(S_IFSOCK);
  return target.status->st_nlink == 0 && target.path.starts_with("/memfd:");
}

}  // namespace cordon
