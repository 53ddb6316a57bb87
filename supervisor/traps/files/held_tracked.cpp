// A checkout across a protected file. git removes the file, makes it anew, and then saves the index. The real file
// stays as it is until that last step, when the new content is whole and can be judged.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/memory_file.h"
#include "base/path.h"
#include "policy/review/hook_stubs.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_index.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

using Holds = Content::Kind;
using Kind = FileAttempt::Kind;
using Entries = std::vector<IndexEntry>;
constexpr ReviewItem::Kind kHeld = ReviewItem::Kind::held;
constexpr std::size_t kMostAtOnce = 500;

std::string relative_to(const GitLayout& repository, const std::string& path) {
  return path.substr(repository.toplevel.size() + 1);
}

// More than one in a conflict.
Entries entries_of(const GitIndex& index, const std::string& relative) {
  Entries found;
  std::ranges::copy_if(index.entries, std::back_inserter(found), [&](auto& entry) { return entry.path == relative; });
  return found;
}

bool is_tracked(const GitLayout& repository, const std::string& path) {
  const std::string relative = relative_to(repository, path);
  const std::size_t hash_size = git_hash_size(read_content(repository.common_dir + "/config").bytes);
  const auto is_in = [&](const std::string& name) {
    const Content index = read_content(join_path(repository.git_dir, name), kLargestGitIndex);
    return !read_git_index(index.bytes, hash_size, [&](std::string_view each) {
              return each == relative;
            }).entries.empty();
  };
  return is_in("index") || std::ranges::any_of(list_directory(repository.git_dir), [&](const std::string& name) {
           return name.starts_with("sharedindex.") && is_in(name);
         });
}

bool has_index_lock(HeldChanges& held) {
  const auto status = link_status_of(held.policy.repository.value().git_dir + "/index.lock");
  const std::lock_guard lock(held.locks_mutex);
  return status && held.locks.contains(file_id(*status));
}

void release(HeldChanges& held, const std::string& path) {
  const GitLayout& repository = held.policy.repository.value();
  if (held.hidden_from_git.erase(path) > 0) set_excluded(repository.common_dir, relative_to(repository, path), false);
  held.store.erase(kHeld, path);
}

using Put = std::function<bool(const std::string& path, const Content& content)>;

// Returns the item, not yet saved, if the change must be held.
std::optional<ReviewItem> apply_if_known(HeldChanges& held, const std::string& path, const CheckedOut& change,
                                         const Put& put) {
  Content content = change.copy ? read_content(change.copy.get()) : change.content;
  if (change.has_placeholder) put_content(path, {});
  Content present = read_content(path);
  if (is_hook_stub(present)) present = {};
  if (!content.same_as(present)) {
    const bool applies = !present.is(Holds::unknown) && held.known->has(path, content);
    if (applies) held.known->remember(path, present);
    if (!applies || !put(path, content)) {
      const GitLayout& repository = held.policy.repository.value();
      return ReviewItem{
          .kind = kHeld,
          .path = path,
          .content = content,
          .reason = content.is(Holds::absent) ? "git removed it" : "git wrote content that you did not have",
          .work_tree = repository.toplevel,
          .common_dir = repository.common_dir,
          .git_dir = repository.git_dir};
    }
    // It may have held rules that bind an agent, or a check.
    if (content.is(Holds::absent)) {
      held.store.save({.path = path,
                       .content = present,
                       .reason = "git removed it",
                       .runs = {held.run},
                       .work_tree = held.policy.repository.value().toplevel});
    }
  }
  release(held, path);
  return std::nullopt;
}

void hold_checked_out(HeldChanges& held, const ReviewItem& item) {
  held.hold(item);
  held.hidden_from_git.insert(item.path);
  // Or the next `git add -A` would bring it back.
  set_excluded(item.common_dir, item.relative_path(), item.content.is(Holds::absent));
}

void settle_without_index(HeldChanges& held, const std::string& path) {
  const auto change = held.checked_out.extract(path);
  const Put put = [](const std::string& place, const Content& content) { return put_content(place, content); };
  try {
    if (const auto item = change ? apply_if_known(held, path, change.mapped(), put) : std::nullopt)
      hold_checked_out(held, *item);
  } catch (const Error&) {      // NOLINT(bugprone-empty-catch): the file stays as it was
  } catch (const CallError&) {  // NOLINT(bugprone-empty-catch)
  }
}

class IndexEditor {
 public:
  IndexEditor(HeldChanges& held, std::string& bytes, std::size_t hash_size)
      : held_(held), repository_(held.policy.repository.value()), bytes_(bytes), hash_size_(hash_size) {
    std::set<std::string, std::less<>> wanted{""};
    for (const auto& [path, change] : held.checked_out) wanted.insert(relative_to(repository_, path));
    for (const std::string& path : held.hidden_from_git) wanted.insert(relative_to(repository_, path));
    index_ = read_git_index(bytes, hash_size, [&](std::string_view path) { return wanted.contains(path); });
  }

  void settle(const std::string& path, const CheckedOut& change, const Put& put) {
    const Entries entries = entries_of(index_, relative_to(repository_, path));
    const IndexEntry* written = find_written(entries, change);
    std::optional<ReviewItem> item = apply_if_known(held_, path, change, put);
    if (!item) {
      if (const auto status = link_status_of(path); status && written != nullptr) {
        set_entry_status(bytes_, *written, *status);
        set_entry_assumed(bytes_, *written, hash_size_, false);
      }
      return;
    }
    if (written != nullptr) {
      item->staged = written->id;
      look_past(path, *written);
    } else if (!entries.empty() && entries[0].stage != 0 && item->content.is(Holds::file)) {
      const std::string id = git_object_id("blob", item->content.bytes, hash_size_);
      item->conflicted = std::ranges::count(entries, id, &IndexEntry::id) > 0;
      if (item->conflicted) item->staged = id;
      if (!item->conflicted) item->reason = "it has a conflict; `git checkout --ours` or `--theirs` settles that";
    }
    hold_checked_out(held_, *item);
  }

  // For a change that was held before.
  void follow(const std::string& path) {
    std::optional<ReviewItem> item = held_.store.find(kHeld, path);
    const Entries entries = entries_of(index_, relative_to(repository_, path));
    if (!item) return static_cast<void>(held_.hidden_from_git.erase(path));
    if (index_.is_split || (!entries.empty() && entries[0].stage != 0)) return;
    if (item->content.is(Holds::absent) && !entries.empty()) return release(held_, path);
    if (item->staged.empty()) return;
    if (entries.empty()) return release(held_, path);
    const IndexEntry& entry = entries[0];
    // `git add` has read the real file, and not the side that was chosen.
    if (std::exchange(item->conflicted, false) &&
        entry.id == git_object_id("blob", read_content(path).bytes, hash_size_)) {
      set_entry_id(bytes_, entry, item->staged);
      held_.store.save(*item);
    } else if (entry.id != item->staged) {
      set_entry_assumed(bytes_, entry, hash_size_, false);
      return release(held_, path);
    }
    look_past(path, entry);
  }

 private:
  // The entry for what git wrote. After a filter, or in a split index, only the status of the copy tells.
  const IndexEntry* find_written(const Entries& entries, const CheckedOut& change) const {
    const std::string id =
        git_object_id("blob", change.copy ? read_content(change.copy.get()).bytes : change.content.bytes, hash_size_);
    const bool is_removal = !change.copy && change.content.is(Holds::absent);
    if (!is_removal && entries.size() == 1 && entries[0].stage == 0 && entries[0].id == id) return entries.data();
    const auto status = status_of(change.copy.get());
    const auto found = std::ranges::find_if(index_.entries, [&](const IndexEntry& entry) {
      return status && entry.stage == 0 && entry.inode == static_cast<std::uint32_t>(status->st_ino) &&
             (entry.path.empty() || (!entries.empty() && entry.path == entries[0].path));
    });
    return found == index_.entries.end() ? nullptr : &*found;
  }

  // git then neither commits the old file nor takes it for a change of the user's.
  void look_past(const std::string& path, const IndexEntry& entry) {
    set_entry_assumed(bytes_, entry, hash_size_, true);
    auto status = link_status_of(path);
    if (!status) return;
    // git reads a file that is as new as the index, whatever its status.
    if (const time_t earlier = ::time(nullptr) - 2; status->st_mtim.tv_sec > earlier) {
      const Fd parent(open_without_links(AT_FDCWD, std::string(parent_path(path)).c_str(), O_PATH));
      const std::array<timespec, 2> times{timespec{0, UTIME_OMIT}, timespec{earlier, 0}};
      ::utimensat(parent.get(), std::string(base_name(path)).c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
      status = link_status_of(path).value_or(*status);
    }
    set_entry_status(bytes_, entry, *status);
  }

  HeldChanges& held_;
  const GitLayout& repository_;
  std::string& bytes_;
  std::size_t hash_size_;
  GitIndex index_;
};

Reply create_copy(TrapContext& context, Call& call, const FileAttempt& open) {
  HeldChanges& held = *context.services.held;
  const std::string& path = open.target.path;
  Fd copy = checked(memory_file("", O_RDWR));
  checked(::fchmod(copy.get(), (open.mode & ~call.umask()) | 0400));
  held.checked_out[path] = {checked(open_path(own_fd_path(copy.get()), O_RDONLY))};
  // These two look for the file by its name. An empty one runs nothing.
  const Strings argv = command_line_of(call.thread());
  if (!open.target.status && (std::ranges::count(argv, "am") > 0 || std::ranges::count(argv, "apply") > 0))
    held.checked_out[path].has_placeholder =
        put_content(open.target.parent.get(), open.target.name, Content::file("", 0600));
  // `git apply` saves no index.
  if (!has_index_lock(held)) {
    const Grant* grant = decide_name(context.files(), path).grant;
    prepare_rollback(context, grant, path);
    note_change(context, grant, Operation::write, path);
    held.writes.watch(path, copy.get(), false, [&held, path](int, int) { settle_without_index(held, path); });
  }
  return Reply::inject(std::move(copy), (open.flags & O_CLOEXEC) != 0);
}

}  // namespace

std::optional<Reply> answer_for_checkout(TrapContext& context, Call& call, const FileAttempt& attempt) {
  HeldChanges& held = *context.services.held;
  const Resolved& target = attempt.target;
  const std::optional<GitLayout>& repository = held.policy.repository;
  if (held.known == nullptr || !repository || target.path == repository->toplevel ||
      !is_within(target.path, repository->toplevel) || is_within(target.path, repository->common_dir) ||
      !stays_in_work_tree(relative_to(*repository, target.path)) || target.name == "HEAD" || !is_git(call)) {
    return std::nullopt;
  }
  // An empty directory runs nothing.
  const int parent = target.parent.get();
  const bool makes_directory = attempt.kind == Kind::make && S_ISDIR(attempt.mode);
  if (makes_directory || (attempt.kind == Kind::remove && attempt.flags == AT_REMOVEDIR)) {
    call.claims.take(target.path, Claim::name);
    const Grant* grant = decide_name(context.files(), target.path).grant;
    prepare_rollback(context, grant, target.path);
    checked(act(call, [&] {
      return makes_directory ? ::mkdirat(parent, target.name.c_str(), 0755)
                             : ::unlinkat(parent, target.name.c_str(), AT_REMOVEDIR);
    }));
    note_change(context, grant, makes_directory ? Operation::mkdir : Operation::remove, target.path);
    return Reply::done();
  }
  const std::lock_guard lock(held.mutex);
  held.writes.finish(target.path);
  if (target.is(S_IFDIR) || held.checked_out.size() >= kMostAtOnce) return std::nullopt;
  const auto change = held.checked_out.find(target.path);
  const bool seen = change != held.checked_out.end();
  if (attempt.kind == Kind::remove) {
    if (!seen && !held.hidden_from_git.contains(target.path) && !is_tracked(*repository, target.path))
      return std::nullopt;
    if (seen && change->second.has_placeholder) put_content(parent, target.name, {});
    held.checked_out[target.path] = {};
    return Reply::done();
  }
  if (seen ? change->second.copy || !change->second.content.is(Holds::absent) : target.status.has_value())
    return std::nullopt;
  if (attempt.kind == Kind::open && (attempt.flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL) &&
      !target.name.ends_with(".lock"))
    return create_copy(context, call, attempt);
  if (attempt.kind != Kind::make || !S_ISLNK(attempt.mode)) return std::nullopt;
  held.checked_out[target.path] = {.content = {Holds::symlink, attempt.link_text}};
  return Reply::done();
}

void settle_checkout(TrapContext& context, std::string& index, std::size_t hash_size) {
  HeldChanges& held = *context.services.held;
  const std::lock_guard lock(held.mutex);
  held.writes.finish_closed();
  if (held.checked_out.empty() && held.hidden_from_git.empty()) return;
  const Put put = [&](const std::string& path, const Content& content) {
    const Grant* grant = decide_name(context.files(), path).grant;
    if (grant == nullptr) return false;
    prepare_rollback(context, grant, path);
    if (!put_content(path, content)) return false;
    note_change(context, grant, content.is(Holds::absent) ? Operation::remove : Operation::write, path);
    return true;
  };
  IndexEditor editor(held, index, hash_size);
  for (const std::string& path : std::set(held.hidden_from_git)) {
    if (!held.checked_out.contains(path)) editor.follow(path);
  }
  for (const auto& [path, change] : std::exchange(held.checked_out, {})) editor.settle(path, change, put);
  seal_git_index(index, hash_size);
}

void settle_checkout(HeldChanges& held) {
  const std::lock_guard lock(held.mutex);
  while (!held.checked_out.empty()) settle_without_index(held, std::string(held.checked_out.begin()->first));
}

}  // namespace cordon
