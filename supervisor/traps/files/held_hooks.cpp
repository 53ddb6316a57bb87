// What husky, pre-commit and git-lfs do to a hooks directory. policy/review/hook_stubs.h says how the hooks then run.
#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "policy/review/hook_stubs.h"
#include "policy/rules/git_directory.h"
#include "policy/rules/held_rules.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

using Holds = Content::Kind;
using Kind = FileAttempt::Kind;
constexpr ReviewItem::Kind kHook = ReviewItem::Kind::hook;

Content host_hook(const std::string& path) {
  const Content content = read_content(path);
  return is_hook_stub(content) ? Content{} : content;
}

// As the installer should see it.
Content own_hook(const HeldChanges& held, const std::string& path) {
  const auto item = held.store.find(kHook, path);
  return item ? item->content : host_hook(path);
}

ReviewItem hook_item(const HeldChanges& held, const std::string& path, Content content) {
  ReviewItem item{.kind = kHook, .path = path, .content = std::move(content)};
  item.reason = item.content.is(Holds::absent) ? "an installer removed this hook" : "an installer wrote this hook";
  const std::optional<GitLayout>& repository = held.policy.repository;
  if (held.known != nullptr && repository && is_within(path, repository->toplevel) &&
      !is_within(path, repository->common_dir)) {
    item.work_tree = repository->toplevel;
    item.common_dir = repository->common_dir;
  }
  return item;
}

void set_hook(HeldChanges& held, const std::string& path, Content content) {
  const ReviewItem item = hook_item(held, path, std::move(content));
  const Content present = host_hook(path);
  try {
    if (base_name(path) == ".gitignore" && present.is(Holds::absent) && item.content.bytes == "*") {
      checked(put_content(path, Content::file("*", 0644)) ? 0 : -1);
    } else if (!item.content.same_as(present)) {
      if (!held.stubs_in_use) held.stubs_in_use = use_hook_stubs(held.store);
      held.hold(item);
      return item.content.is(Holds::file) ? place_hook_stub(item) : remove_hook_stub(item);
    }
    remove_hook_stub(item);
    held.store.erase(kHook, path);
  } catch (const Error&) {
    throw CallError{EIO};
  }
}

void set_hook_and_copy(HeldChanges& held, const std::string& path, const Content& content) {
  checked(put_content(hook_copy_path(held.policy.tmpdir, path), content) ? 0 : -1);
  set_hook(held, path, content);
}

Reply open_hook(HeldChanges& held, Call& call, const FileAttempt& open) {
  const std::string& path = open.target.path;
  Content content = own_hook(held, path);
  const bool is_new = !content.is(Holds::file);
  if (!is_new && (open.flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return Reply::fail(EEXIST);
  if (is_new && (open.flags & O_CREAT) == 0) return Reply::fail(ENOENT);
  if (is_new) content = Content::file("", open.mode & ~call.umask());
  if ((open.flags & O_TRUNC) != 0) content.bytes.clear();
  // The installer will look for it, perhaps before the copy is seen to be closed.
  if (is_new && host_hook(path).is(Holds::absent) && !open.target.name.starts_with('.')) set_hook(held, path, content);
  const std::string copy_path = hook_copy_path(held.policy.tmpdir, path);
  content.mode |= 0600;
  checked(put_content(copy_path, content) ? 0 : -1);
  Fd copy =
      checked(Fd(open_without_links(AT_FDCWD, copy_path.c_str(), (open.flags & (O_ACCMODE | O_APPEND)) | O_NONBLOCK)));
  // The sandbox can write that directory.
  const auto status = status_of(copy.get());
  if (!status || !S_ISREG(status->st_mode) || status->st_nlink != 1) return Reply::fail(EIO);
  held.writes.watch(path, copy.get(), false, [&held, path](int written, int /*awaited*/) {
    try {
      set_hook(held, path, read_content(written));
    } catch (const CallError&) {  // NOLINT(bugprone-empty-catch): the host's hook stays as it was
    }
  });
  return Reply::inject(std::move(copy), (open.flags & O_CLOEXEC) != 0);
}

bool is_in_hooks_directory(const TrapContext& context, const std::string& path) {
  const Restriction* rule = find_default_protection(context, path);
  if (rule == nullptr || !is_plain_hook_name(base_name(path))) return false;
  if (rule->git_directory) return classify_git_path(rule->pattern.root(), path).entry == GitEntry::hook;
  return rule->git_hooks && rule->pattern.root() == parent_path(path);
}

// git copies the user's templates into a new submodule.
bool is_installer(const TrapContext& context, const Call& call, const Resolved& target) {
  return installs_hooks(command_line_of(call.thread())) ||
         (find_default_protection(context, target.path)->git_directory && is_git(call));
}

}  // namespace

std::optional<Reply> answer_for_installer(TrapContext& context, Call& call, const FileAttempt& attempt) {
  HeldChanges& held = *context.services.held;
  const Resolved& target = attempt.target;
  if (held.policy.tmpdir.empty()) return std::nullopt;
  if (attempt.kind == Kind::make) {
    const Restriction* rule = find_default_protection(context, target.path);
    if (!S_ISDIR(attempt.mode) || !rule->git_hooks || rule->pattern.root() != target.path ||
        !is_installer(context, call, target))
      return std::nullopt;
    return Reply::of(act(call, [&] { return ::mkdirat(target.parent.get(), target.name.c_str(), 0755); }));
  }
  if ((target.status && !target.is(S_IFREG)) || !is_in_hooks_directory(context, target.path) ||
      !is_installer(context, call, target))
    return std::nullopt;
  const bool from_hooks = attempt.kind == Kind::rename && is_in_hooks_directory(context, attempt.source->path);
  if (attempt.kind == Kind::link ||
      (attempt.kind == Kind::rename && (attempt.flags == RENAME_EXCHANGE || !attempt.source->is(S_IFREG))))
    return std::nullopt;
  Content content;
  if (attempt.kind == Kind::rename && !from_hooks)
    content = read_source(context, call, *attempt.source, kLargestReviewedFile);
  const std::lock_guard lock(held.mutex);
  held.writes.finish(target.path);
  if (attempt.kind == Kind::open) return open_hook(held, call, attempt);
  if (attempt.kind == Kind::chmod) {
    content = own_hook(held, target.path);
    content.mode = attempt.mode & 0777;
  } else if (from_hooks) {
    held.writes.finish(attempt.source->path);
    content = own_hook(held, attempt.source->path);
  }
  if (attempt.kind != Kind::remove && !content.is(Holds::file)) return Reply::fail(ENOENT);
  set_hook_and_copy(held, target.path, content);
  if (from_hooks && attempt.source->path != target.path) set_hook_and_copy(held, attempt.source->path, {});
  return attempt.kind == Kind::rename && !from_hooks ? remove_source(context, call, *attempt.source) : Reply::done();
}

void hold_hooks_path(HeldChanges& held, const std::string& config, const std::string& value) {
  const std::lock_guard lock(held.mutex);
  held.hold({.kind = ReviewItem::Kind::hooks_path,
             .path = config,
             .content = Content::file(value, 0),
             .reason = "an installer set core.hooksPath",
             .work_tree = held.policy.repository.value().toplevel});
  checked(set_own_hooks_path(held.policy.tmpdir, value) ? 0 : -1);
}

void resume_held_hooks(HeldChanges& held) {
  const Policy& policy = held.policy;
  if (policy.tmpdir.empty() || !policy.repository) return;
  if (const auto setting = held.store.find(ReviewItem::Kind::hooks_path, policy.repository->common_dir + "/config"))
    set_own_hooks_path(policy.tmpdir, setting->content.bytes);
  for (const ReviewItem& hook : held.store.items(kHook)) {
    const Restriction* rule = decide_name(policy.files, hook.path).restriction;
    if (!policy.may_write(hook.path) || !hook.content.is(Holds::file) ||
        (rule != nullptr && rule->lifting != Lifting::by_bypass))
      continue;
    if (!held.stubs_in_use) held.stubs_in_use = use_hook_stubs(held.store);
    if (is_directory(std::string(parent_path(hook.path))) &&
        put_content(hook_copy_path(policy.tmpdir, hook.path), hook.content))
      place_hook_stub(hook);
  }
}

}  // namespace cordon
