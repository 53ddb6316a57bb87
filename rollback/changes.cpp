#include "rollback/changes.h"

#include <algorithm>
#include <set>

#include "audit/encoding.h"
#include "audit/merkle.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

using Kind = Change::Kind;

bool same_attributes(const FileState& before, const std::string& location, const FileState& now) {
  // Only root can give a re-made file back to another owner, so that is no difference to go on reporting.
  const bool same_owner =
      (before.uid == now.uid && before.gid == now.gid) || (before.inode != now.inode && ::geteuid() != 0);
  if (before.mode != now.mode || !same_owner) return false;
  return !(now.is_file() || now.is_directory()) || read_xattrs(Entry::at(location).handle().get()) == before.xattrs;
}

bool directory_differs(const FileState& before, const std::string& location, const FileState& now) {
  if (!before.only_as_parent) return !same_attributes(before, location, now);
  // The run did not change this mode. A kill may have left it unlocked, though.
  const mode_t gained = now.mode & ~before.mode;
  return gained != 0 && (gained & ~mode_t{S_IRWXU}) == 0 && (before.mode | gained) == now.mode;
}

// What cannot be listed is another user's, and is left alone.
Strings children_if_listable(const Entry& entry) {
  try {
    return entry.children();
  } catch (const SystemFailure& failure) {
    if (failure.error != EACCES && failure.error != ENOENT) throw;
    return {};
  }
}

class Scanner {
 public:
  explicit Scanner(const RollbackRecord& record) : record_(record), layout_(record.layout()) {}

  std::vector<Change> scan() {
    for (const auto& [origin, before] : layout_.saved) compare(origin, before);
    for (const auto& [path, origin] : layout_.placed()) {
      if (origin.empty()) add_created(path);
    }
    std::erase_if(changes_,
                  [&](const Change& c) { return c.kind == Kind::created && holds_excluded_.contains(c.path); });
    std::ranges::stable_sort(changes_, {}, &Change::path);
    return std::move(changes_);
  }

 private:
  void add(Kind kind, const std::string& path, const std::string& location, const FileState& before,
           const FileState& now) {
    changes_.push_back({kind, path, location, location.empty() ? "" : layout_.slot_of(location), before, now,
                        !record_.is_as_left(location, now)});
  }

  void compare(const std::string& origin, const FileState& before) {
    const std::string location = layout_.location_of(origin).value_or("");
    const FileState now = location.empty() ? FileState{} : state_at(location);
    if (!location.empty() && layout_.is_renamed(location)) {
      add(Kind::renamed, origin, location, before, now);
      changes_.back().conflict = !now.is_directory();
    } else if (!before.exists() || !now.exists() || before.is_directory() != now.is_directory()) {
      if (before.exists() && (!before.only_as_parent || location.empty())) add(Kind::deleted, origin, "", before, {});
      if (now.exists() && !before.only_as_parent) add_created(location);
    } else if (before.is_directory()) {
      if (directory_differs(before, location, now)) add(Kind::metadata, origin, location, before, now);
    } else if (const auto kind = compare_file(before, location, now)) {
      add(*kind, origin, location, before, now);
    }
  }

  void add_created(const std::string& top) {
    for (Strings pending{top}; !pending.empty();) {
      const std::string path = std::move(pending.back());
      pending.pop_back();
      if (layout_.is_renamed(path) || !seen_.insert(path).second) continue;
      if (record_.excludes(layout_.slot_of(path))) {
        for (std::string_view up = path; up != top;) holds_excluded_.emplace(up = parent_path(up));
        continue;
      }
      const auto entry = Entry::find(path);
      const FileState now = entry ? entry->state() : FileState{};
      if (now.exists()) add(Kind::created, path, path, {}, now);
      if (!now.is_directory()) continue;
      for (const std::string& child : children_if_listable(*entry)) pending.push_back(join_path(path, child));
    }
  }

  const RollbackRecord& record_;
  const Layout& layout_;
  std::vector<Change> changes_;
  std::set<std::string> seen_;
  std::set<std::string> holds_excluded_;
};

std::string repository_of(const Change& change) {
  const std::string path = (change.kind == Kind::created ? change.slot : change.path) + "/";
  const std::size_t at = path.find("/.git/");
  return at == std::string::npos ? "" : path.substr(0, at) + "/.git";
}

std::chrono::system_clock::time_point modification_time(const FileStatus& status) {
  constexpr std::int64_t kLatest = std::int64_t{1} << 33;  // the clock's nanoseconds end soon after
  const std::chrono::seconds seconds(std::clamp<std::int64_t>(status.st_mtim.tv_sec, 0, kLatest));
  return std::chrono::system_clock::time_point(seconds + std::chrono::nanoseconds(status.st_mtim.tv_nsec));
}

// True if someone else has written a ref or an index since the run began. It may name objects that the run made.
bool has_others_refs(const std::string& git_dir, const std::set<std::string>& runs_own, const std::string& started) {
  constexpr std::array kNoRefs{"objects", "hooks", "lfs", "info", "config"};
  for (Strings pending{git_dir}; !pending.empty();) {
    const std::string directory = std::move(pending.back());
    pending.pop_back();
    const bool is_git_dir = exists(directory + "/HEAD") && exists(directory + "/objects");
    for (const std::string& name : list_directory(directory)) {
      const std::string path = join_path(directory, name);
      const auto status = is_git_dir && std::ranges::count(kNoRefs, name) > 0 ? std::nullopt : link_status_of(path);
      if (!status || runs_own.contains(path)) continue;
      if (S_ISDIR(status->st_mode)) {
        pending.push_back(path);
      } else if (format_time(modification_time(*status)) > started) {
        return true;
      }
    }
  }
  return false;
}

void hold_repositories_together(std::vector<Change>& changes, const std::string& started) {
  std::set<std::string> held;
  std::set<std::string> with_new_objects;
  std::set<std::string> files;
  for (const Change& change : changes) {
    if (change.conflict) held.insert(repository_of(change));
    if (change.kind == Kind::created && contains(change.path, "/objects/"))
      with_new_objects.insert(repository_of(change));
    if (!change.now.is_directory()) files.insert(change.location);
  }
  for (const std::string& git_dir : with_new_objects) {
    if (!git_dir.empty() && has_others_refs(git_dir, files, started)) held.insert(git_dir);
  }
  held.erase("");
  for (Change& change : changes) {
    if (!held.contains(repository_of(change))) continue;
    change.held_repository = repository_of(change);
    change.conflict = true;
  }
}

void forget_removed_directories(RollbackRecord& record) {
  const Layout::Paths placed = record.layout().placed();
  for (const auto& [path, origin] : placed) {
    if (!origin.empty() && !state_at(path).is_directory()) record.mark_new(path);
  }
}

// The inodes of hard-linked files that have changed or lost a name, and have other names that the run never used.
std::set<std::string> inodes_with_unknown_names(const Layout& layout) {
  std::map<std::string, std::uint64_t> names;
  for (const auto& entry : layout.saved) {
    if (entry.second.is_hard_linked()) ++names[entry.second.inode];
  }
  std::set<std::string> inodes;
  for (const auto& [origin, before] : layout.saved) {
    if (!before.is_hard_linked() || names[before.inode] >= before.links) continue;
    const auto location = layout.location_of(origin);
    const FileState now = location ? state_at(*location) : FileState{};
    if (now.inode != before.inode || compare_file(before, *location, now)) inodes.insert(before.inode);
  }
  return inodes;
}

// Such a name may hold a changed content, and is what a lost name is linked to again. Only a search can find it.
void remember_other_names(RollbackRecord& record) {
  const std::set<std::string> inodes = inodes_with_unknown_names(record.layout());
  for (Strings pending{record.info().workspace}; !inodes.empty() && !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (record.excludes(path)) continue;
    try {
      const FileState now = state_at(path);
      if (now.is_file() && inodes.contains(now.inode)) record.remember(path);
      if (!now.is_directory()) continue;
      for (const std::string& child : Entry::at(path).children()) pending.push_back(join_path(path, child));
    } catch (const SystemFailure& failure) {
      if (failure.error != EACCES && failure.error != ENOENT) throw;
    }
  }
}

FileTime last_sign_of_life(const RollbackRecord& record) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  constexpr std::int64_t kSlack = std::int64_t{4} * kHeartbeatMilliseconds * 1'000'000;
  const auto status = status_of(record.directory());
  insist(status.has_value());
  const std::int64_t nanoseconds = status->st_mtim.tv_nsec + kSlack;
  return {status->st_mtim.tv_sec + nanoseconds / kSecond, nanoseconds % kSecond};
}

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::array<std::string_view, 5> kNames{"created", "deleted", "modified", "metadata", "renamed"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::optional<Kind> compare_file(const FileState& before, const std::string& location, const FileState& now) {
  if ((before.mode & S_IFMT) != (now.mode & S_IFMT) || before.target != now.target) return Kind::modified;
  // The run was refused, or killed, before this file's content was saved.
  if (before.is_file() && before.content.empty()) {
    return before.mode == now.mode ? std::nullopt : std::optional(Kind::metadata);
  }
  try {
    if (before.is_file() &&
        (before.size != now.size || file_sha256_hex(Entry::at(location).open(O_RDONLY).get()) != before.content)) {
      return Kind::modified;
    }
  } catch (const SystemFailure& failure) {
    if (failure.error != EACCES) throw;
    return Kind::modified;
  }
  if (before.modified != now.modified || !same_attributes(before, location, now)) return Kind::metadata;
  return std::nullopt;
}

std::vector<Change> find_changes(const RollbackRecord& record) {
  std::vector<Change> changes = Scanner(record).scan();
  hold_repositories_together(changes, record.info().started);
  return changes;
}

void settle(RollbackRecord& record, const std::optional<FileTime>& alive_until) {
  forget_removed_directories(record);
  remember_other_names(record);
  if (record.info().running) return;
  const std::vector<Change> changes = Scanner(record).scan();
  Strings fingerprints;
  for (const Change& change : changes) {
    if (!change.now.exists() || change.now.is_directory()) continue;
    if (!alive_until || change.now.changed <= *alive_until)
      fingerprints.push_back(fingerprint(change.location, change.now));
  }
  record.end(fingerprints, changes.size(), alive_until.has_value());
}

RollbackRecord open_rollback(const std::string& state_dir, const std::string& id) {
  RollbackRecord record = RollbackRecord::load(state_dir, id);
  try {
    if (!record.info().change_count) settle(record, last_sign_of_life(record));
  } catch (const SystemFailure& failure) {
    errno = failure.error;
    throw_errno("rollback-failed", "work out what run " + id + " left behind");
  }
  return record;
}

}  // namespace cordon
