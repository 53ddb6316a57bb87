#include "supervisor/traps/files/held.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory_file.h"
#include "base/path.h"
#include "base/process_table.h"
#include "policy/rules/git_index.h"
#include "policy/rules/held_rules.h"
#include "supervisor/traps/files/guard.h"

namespace cordon {
namespace {

using Holds = Content::Kind;
using Kind = FileAttempt::Kind;

constexpr std::size_t kMostHeld = 2000;
constexpr std::size_t kLongestCommandLine = 8192;

std::optional<std::string> object_to(const SettingsFile& file, const Content& before, const Content& after) {
  if (!after.is(Holds::file) || (!before.is(Holds::file) && !before.is(Holds::absent))) return "it could not be read";
  return file.judge(before.bytes, after.bytes);
}

// The mode is not the writer's to choose.
Content with_mode_of(const Content& before, Content after) {
  after.mode = before.is(Holds::file) ? before.mode : after.mode & 0644;
  return after;
}

Reply save_settings(TrapContext& context, Call& call, const FileAttempt& rename, const SettingsFile& file) {
  HeldChanges& held = *context.services.held;
  const Resolved& target = rename.target;
  const Content proposed = read_source(context, call, *rename.source, kLargestReviewedFile);
  const std::lock_guard lock(held.mutex);
  held.writes.finish(target.path);
  const Content before = read_content(target.path);
  const Content after = with_mode_of(before, proposed);
  if (const auto objection = object_to(file, before, after)) {
    if (!contains(rename.source->name, target.name) || !after.is(Holds::file)) {
      const FileDecision decision = decide_name(context.files(), target.path);
      throw Refusal{
          {Operation::create, target.path, explain_file(context.files(), decision, Access::write, target.path, false)}};
    }
    held.hold({.kind = ReviewItem::Kind::held, .path = target.path, .content = after, .reason = *objection});
  } else {
    apply_content(context, call, target, after, Operation::write);
  }
  return remove_source(context, call, *rename.source);
}

}  // namespace

void HeldChanges::hold(ReviewItem item) {
  if (held_paths.size() >= kMostHeld && !held_paths.contains(item.path)) throw CallError{EDQUOT};
  item.runs = {run};
  try {
    trail.start();
    const Fd lock = store.lock();
    const auto earlier = store.find(item.kind, item.path);
    store.save(item);
    const bool told = !held_paths.insert(item.path).second && earlier &&
                      (item.kind == ReviewItem::Kind::hook || earlier->content.same_as(item.content));
    if (!told) on_held(item);
  } catch (const Error&) {
    throw CallError{EIO};
  }
}

Strings command_line_of(pid_t process) {
  std::string text(kLongestCommandLine, '\0');
  const Fd file = open_path("/proc/" + std::to_string(process) + "/cmdline", O_RDONLY);
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(::read(file.get(), text.data(), text.size()), 0)));
  return split(text, '\0');
}

pid_t parent_of(const Call& call) {
  return process_facts(call.thread()).value_or(ProcessFacts{}).parent;
}

bool is_git(const Call& call) {
  return process_facts(call.thread()).value_or(ProcessFacts{}).name == "git";
}

const Restriction* find_default_protection(const TrapContext& context, const std::string& path) {
  const FileDecision decision = decide_name(context.files(), path);
  if (decision.grant == nullptr || decision.restriction == nullptr || is_fresh_copy(path)) return nullptr;
  const auto is_firm = [&](const Restriction& rule) {
    const bool by_default = rule.lifting == Lifting::by_bypass && rule.origin.kind != Origin::Kind::managed;
    return (rule.hides || !by_default) && rule.reach(path) == Reach::covered;
  };
  return std::ranges::any_of(context.files().restrictions, is_firm) ? nullptr : decision.restriction;
}

Content read_source(TrapContext& context, Call& call, const Resolved& source, std::size_t limit) {
  const Grant* grant = require_name(context, call, Operation::rename, source);
  require_access(context, call, Operation::read, source, Access::read);
  prepare_change(context, grant, source.path);
  return read_content(open_at(source.parent.get(), source.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), limit);
}

Reply remove_source(TrapContext& context, Call& call, const Resolved& source) {
  checked(act(call, [&] { return ::unlinkat(source.parent.get(), source.name.c_str(), 0); }));
  note_change(context, decide_name(context.files(), source.path).grant, Operation::rename, source.path);
  return Reply::done();
}

void apply_content(TrapContext& context, Call& call, const Resolved& target, const Content& content,
                   const Operation& operation, const timespec* modified) {
  const Grant* grant = decide_name(context.files(), target.path).grant;
  // Only a git config can hold something harmless that the user should still see.
  if (operation == Operation::git_config) prepare_change(context, grant, target.path);
  if (operation != Operation::git_config) prepare_rollback(context, grant, target.path);
  checked(act(call, [&] { return put_content(target.parent.get(), target.name, content, modified) ? 0 : -1; }));
  note_change(context, grant, operation, target.path);
}

Reply open_judged_copy(TrapContext& context, Call& call, const FileAttempt& open,
                       std::function<std::optional<Content>(const Content& before, Content after)> judge) {
  HeldChanges& held = *context.services.held;
  const std::string& path = open.target.path;
  if (open.target.status && (open.flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return Reply::fail(EEXIST);
  if (!open.target.status && (open.flags & O_CREAT) == 0) return Reply::fail(ENOENT);
  require_access(context, call, Operation::read, open.target, Access::read);
  call.claims.take(path, Claim::name);
  const std::lock_guard lock(held.mutex);
  held.writes.finish(path);
  const Content before = read_content(path, kLargestGitIndex);
  if (!before.is(Holds::file) && !before.is(Holds::absent)) return Reply::fail(EIO);
  Fd copy = checked(memory_file((open.flags & O_TRUNC) != 0 ? "" : before.bytes, O_RDWR | (open.flags & O_APPEND)));
  const Grant* grant = decide_name(context.files(), path).grant;
  prepare_rollback(context, grant, path);
  // The writer may look at it, and a reader needs a file to wait on.
  if (before.is(Holds::absent) && find_git_directory(context.files(), path) != nullptr &&
      !contains(open.target.name, "index"))
    checked(put_content(open.target.parent.get(), open.target.name, Content::file("", 0644)) ? 0 : -1);
  const mode_t mode = open.mode & ~call.umask();
  held.writes.watch(path, copy.get(), true, [path, before, mode, decide = std::move(judge)](int written, int awaited) {
    try {
      Content after = read_content(written, kLargestGitIndex);
      after.mode = mode;
      const std::optional<Content> result = decide(before, with_mode_of(before, std::move(after)));
      if (!result || !put_content(path, *result)) return;
      // Those who wait have opened the old file, which has no name now.
      if (const auto old = status_of(awaited); old && old->st_nlink == 0 && ::ftruncate(awaited, 0) == 0)
        write_all(awaited, result->bytes);
    } catch (const CallError&) {  // NOLINT(bugprone-empty-catch): the file stays as it was
    }
  });
  note_change(context, grant, open.target.status ? Operation::write : Operation::create, path);
  return Reply::inject(std::move(copy), (open.flags & O_CLOEXEC) != 0);
}

bool sets_settings_aside(const TrapContext& context, const FileAttempt& attempt) {
  if (attempt.kind != Kind::rename || attempt.flags != 0 || !attempt.source->is(S_IFREG)) return false;
  const std::string& path = attempt.source->path;
  return attempt.target.path == path + ".orig" && find_settings_file(path) != nullptr &&
         find_default_protection(context, path) != nullptr && exists(path + ".tmp");
}

std::optional<Reply> answer_for_settings(TrapContext& context, Call& call, const FileAttempt& attempt) {
  const Resolved& target = attempt.target;
  const SettingsFile* file = find_settings_file(target.path);
  if (file == nullptr || (target.status && !target.is(S_IFREG))) return std::nullopt;
  if (attempt.kind == Kind::rename && attempt.flags != RENAME_EXCHANGE && attempt.source->is(S_IFREG))
    return save_settings(context, call, attempt, *file);
  if (attempt.kind != Kind::open || !runs_program(command_line_of(call.thread()), file->program)) return std::nullopt;
  HeldChanges& held = *context.services.held;
  return open_judged_copy(
      context, call, attempt, [&held, file, path = target.path](const Content& before, Content after) {
        if (after.bytes.size() > kLargestReviewedFile) after = {Holds::unknown};
        const auto objection = object_to(*file, before, after);
        if (objection)
          held.hold({.kind = ReviewItem::Kind::held, .path = path, .content = after, .reason = *objection});
        // A writer that failed has left nothing.
        return objection || after.bytes.empty() ? std::nullopt : std::optional(after);
      });
}

}  // namespace cordon
