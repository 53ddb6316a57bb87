// Keeps a git directory to what policy/rules/git_directory.h lists.
#include "policy/rules/git_directory.h"

#include <algorithm>
#include <cstdio>

#include "base/path.h"
#include "base/process_table.h"
#include "child/ruleset.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_index.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

using Kind = FileAttempt::Kind;

constexpr std::size_t kMostLocks = 256;
constexpr time_t kSecondsUntilStale = 10;

[[noreturn]] void refuse(const Operation& operation, const std::string& path, std::string reason) {
  throw Refusal{
      {operation, path, {.rule = Rule::git_directory, .reason = std::move(reason), .origin = Origin::own("handover")}}};
}

bool owns_lock(HeldChanges& held, const Resolved& target) {
  const std::lock_guard lock(held.locks_mutex);
  return target.status && held.locks.contains(file_id(*target.status));
}

// If a git of the host's still counts on its lock, it will rename whatever has that name.
bool is_stale(const TrapContext& context, const Resolved& lock) {
  const auto is_hosts_git = [&](const ProcessFacts& process) {
    return process.name == "git" && !descends_from(process.pid, context.keeper);
  };
  return lock.status && ::time(nullptr) - lock.status->st_ctim.tv_sec >= kSecondsUntilStale &&
         std::ranges::none_of(all_processes(), is_hosts_git);
}

// Returns the new file.
Fd create(TrapContext& context, Call& call, const FileAttempt& open) {
  const Resolved& target = open.target;
  call.claims.take(target.path, Claim::name);
  call.require_free_descriptors(1);
  const Grant* grant = decide_name(context.files(), target.path).grant;
  prepare_change(context, grant, target.path);
  const mode_t mode = creation_mode(context, call, open.mode & 0777);
  const int flags = (open.flags & (O_ACCMODE | O_APPEND)) | O_CREAT | O_EXCL;
  Fd file = checked(Fd(static_cast<int>(
      act(call, [&] { return open_without_links(target.parent.get(), target.name.c_str(), flags, mode); }))));
  note_change(context, grant, Operation::create, target.path);
  return file;
}

Reply create_lock(TrapContext& context, Call& call, const FileAttempt& open) {
  HeldChanges& held = *context.services.held;
  {
    const std::lock_guard lock(held.locks_mutex);
    std::erase_if(held.locks,
                  [](const auto& entry) { return status_of(entry.second.get()).value_or(FileStatus{}).st_nlink == 0; });
    if (held.locks.size() >= kMostLocks) return Reply::fail(ENOLCK);
  }
  Fd file = create(context, call, open);
  const std::lock_guard lock(held.locks_mutex);
  held.locks[file_id(status_of(file.get()).value())] = checked(open_path(own_fd_path(file.get()), O_PATH));
  return Reply::inject(std::move(file), (open.flags & O_CLOEXEC) != 0);
}

// For the two files that `git worktree add` writes in place. What the caller writes is dropped.
Reply write_for_worktree(TrapContext& context, Call& call, const FileAttempt& open, GitEntry entry) {
  call.claims.take(open.target.path, Claim::name);
  const Content content =
      entry == GitEntry::commondir
          ? Content::file("../..\n", 0644)
          : read_content(context.services.held->policy.repository.value().git_dir + "/config.worktree");
  if (!content.is(Content::Kind::file)) return Reply::fail(EACCES);
  apply_content(context, call, open.target, content, Operation::create);
  return Reply::inject(open_path("/dev/null", O_WRONLY), (open.flags & O_CLOEXEC) != 0);
}

std::size_t hash_size_in(std::string_view git_dir) {
  const bool linked = base_name(parent_path(git_dir)) == "worktrees";
  return git_hash_size(read_content(join_path(linked ? parent_path(parent_path(git_dir)) : git_dir, "config")).bytes);
}

// Makes `content` harmless, or says why it cannot be.
std::optional<std::string> object_to(GitEntry entry, const std::string& path, std::size_t hash_size, Content& content) {
  if (!content.is(Content::Kind::file)) return "it is too large to be checked";
  if (entry == GitEntry::index) {
    std::string objection = read_git_index(content.bytes, hash_size).objection;
    return objection.empty() ? std::nullopt : std::optional(std::move(objection));
  }
  auto harmless = harmless_state_file(base_name(path), content.bytes);
  if (!harmless) return "git on the host would run a program, or write a file, that it names";
  content.bytes = std::move(*harmless);
  return std::nullopt;
}

Reply save_checked(TrapContext& context, Call& call, const FileAttempt& rename, const GitPath& place) {
  HeldChanges& held = *context.services.held;
  const Resolved& target = rename.target;
  const std::size_t hash_size = place.entry == GitEntry::index ? hash_size_in(place.git_dir) : 0;
  Content content = read_source(context, call, *rename.source,
                                place.entry == GitEntry::index ? kLargestGitIndex : kLargestReviewedFile);
  if (const auto objection = object_to(place.entry, target.path, hash_size, content))
    refuse(Operation::write, target.path, *objection);
  if (target.path == held.policy.repository.value().git_dir + "/index") {
    settle_checkout(context, content.bytes, hash_size);
  } else {
    const std::lock_guard lock(held.mutex);
    held.writes.finish(target.path);
  }
  // git distrusts the status of each file that is as new as the index.
  apply_content(context, call, target, content, target.status ? Operation::rename : Operation::rename_to_new,
                &rename.source->status->st_mtim);
  return remove_source(context, call, *rename.source);
}

// An editor writes a to-do list in place.
Reply open_checked_copy(TrapContext& context, Call& call, const FileAttempt& open, const GitPath& place) {
  HeldChanges& held = *context.services.held;
  const std::size_t hash_size = hash_size_in(place.git_dir);
  return open_judged_copy(
      context, call, open,
      [&held, hash_size, entry = place.entry, path = open.target.path](const Content&, Content after) {
        const auto objection = object_to(entry, path, hash_size, after);
        if (objection) held.on_dropped({Operation::write, path, {.rule = Rule::git_directory, .reason = *objection}});
        return objection ? std::nullopt : std::optional(after);
      });
}

std::optional<Reply> answer_open(TrapContext& context, Call& call, const FileAttempt& open, const GitPath& place,
                                 bool guarded) {
  const Resolved& target = open.target;
  const bool creates = !target.status && (open.flags & O_CREAT) != 0;
  if (creates && place.entry == GitEntry::directory)
    refuse(Operation::create, target.path, "git keeps a directory there");
  if (creates && target.name.ends_with(".lock")) require_worktree_addable(context, call, target);
  if (!guarded || (target.status && !target.is(S_IFREG)) || target.has_trailing_slash() ||
      (open.flags & O_DIRECTORY) != 0)
    return std::nullopt;
  if (place.entry == GitEntry::index || place.entry == GitEntry::state)
    return open_checked_copy(context, call, open, place);
  if (creates && place.entry == GitEntry::lock) return create_lock(context, call, open);
  const std::string worktrees = context.services.held->policy.repository.value().common_dir + "/worktrees";
  const bool of_worktree = place.entry == GitEntry::commondir ||
                           (place.entry == GitEntry::config && parent_path(place.git_dir) == worktrees);
  if (creates && of_worktree && is_git(call)) return write_for_worktree(context, call, open, place.entry);
  return std::nullopt;
}

// What is moved in must be a plain file with no other name. EXDEV has `mv` copy it instead, piece by piece.
void require_plain_arrival(const TrapContext& context, Call& call, const FileAttempt& rename, GitEntry entry) {
  const Resolved& source = *rename.source;
  if (rename.flags == RENAME_EXCHANGE) throw CallError{EINVAL};
  if (!source.is(S_IFREG) || entry == GitEntry::directory || (source.status->st_nlink > 1 && entry != GitEntry::object))
    throw CallError{EXDEV};
  // Another run could put something else there meanwhile.
  if (context.plan.has_landlock())
    call.nested_rulesets.push_back(std::make_shared<Fd>(ruleset_moving_no_directory(true)));
}

}  // namespace

bool may_touch_git_entry(const TrapContext& context, const Operation& operation, const Resolved& target,
                         const Restriction& rule) {
  HeldChanges* held = context.services.held;
  if (held == nullptr || is_fresh_copy(target.path)) return false;
  const GitEntry entry = classify_git_path(rule.pattern.root(), target.path).entry;
  if (entry == GitEntry::lock)
    return operation != Operation::link &&
           (owns_lock(*held, target) || (operation == Operation::remove && is_stale(context, target)));
  if (operation == Operation::remove) return true;
  return entry != GitEntry::hook && entry != GitEntry::unlisted &&
         (operation == Operation::chmod || operation == Operation::set_times);
}

std::optional<Reply> answer_in_git_directory(TrapContext& context, Call& call, const FileAttempt& attempt) {
  const Resolved& target = attempt.target;
  if (const Restriction* from =
          attempt.source != nullptr ? find_git_directory(context.files(), attempt.source->path) : nullptr) {
    const bool is_object = classify_git_path(from->pattern.root(), attempt.source->path).entry == GitEntry::object;
    if (attempt.kind == Kind::link && !is_object) return Reply::fail(EXDEV);
    if (attempt.kind == Kind::rename && attempt.flags == RENAME_EXCHANGE) return Reply::fail(EINVAL);
    // It may hold a lock of the host's.
    if (attempt.kind == Kind::rename && attempt.source->is(S_IFDIR) &&
        decide_name(context.files(), attempt.source->path).allowed() && attempt.source->path != from->pattern.root()) {
      return Reply::fail(EXDEV);
    }
  }
  const Restriction* directory = find_git_directory(context.files(), target.path);
  const FileDecision decision = directory != nullptr ? decide_name(context.files(), target.path) : FileDecision{};
  if (decision.grant == nullptr) return std::nullopt;
  const GitPath place = classify_git_path(directory->pattern.root(), target.path);
  const bool guarded = decision.restriction == directory;
  if (decision.restriction != nullptr && !guarded) return std::nullopt;
  HeldChanges& held = *context.services.held;
  if (held.known != nullptr && place.entry != GitEntry::lock && place.entry != GitEntry::index)
    held.known->before_repository_change(held.trail);
  switch (attempt.kind) {
    case Kind::open:
      return answer_open(context, call, attempt, place, guarded);
    case Kind::rename:
      if (guarded && attempt.flags != RENAME_EXCHANGE && attempt.source->is(S_IFREG) &&
          (!target.status || target.is(S_IFREG))) {
        if (place.entry == GitEntry::config) return save_git_config(context, call, attempt, decision);
        if (place.entry == GitEntry::index || place.entry == GitEntry::state)
          return save_checked(context, call, attempt, place);
      }
      if (!guarded || place.entry == GitEntry::lock) require_plain_arrival(context, call, attempt, place.entry);
      break;
    case Kind::link:
      if (!guarded && (place.entry != GitEntry::object || !attempt.source->is(S_IFREG))) return Reply::fail(EXDEV);
      break;
    case Kind::make:
      if (!guarded && !S_ISDIR(attempt.mode) && !(place.entry == GitEntry::probe && attempt.link_text == "testing"))
        refuse(S_ISLNK(attempt.mode) ? Operation::symlink : Operation::create, target.path,
               "a git directory holds only files and directories");
      break;
    case Kind::remove:
      if (guarded && place.entry == GitEntry::state) {
        const std::lock_guard lock(held.mutex);
        held.writes.finish(target.path);
      }
      break;
    case Kind::chmod:
      break;
  }
  return std::nullopt;
}

}  // namespace cordon
