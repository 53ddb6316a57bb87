#include "rollback/changes.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/file.h"
#include "base/path.h"
#include "rollback/repository.h"

namespace cordon {
namespace {

using Kind = Change::Kind;

bool same_attributes(const FileState& before, const Sighting& seen) {
  const FileState& now = seen.state;
  // Only root can give a re-made file back to another owner, so that is no difference to go on reporting.
  const bool same_owner =
      (before.uid == now.uid && before.gid == now.gid) || (before.inode != now.inode && ::geteuid() != 0);
  if (before.mode != now.mode || !same_owner) return false;
  if (!now.is_file() && !now.is_directory()) return true;
  return before.xattrs == (seen.disk_path.empty() ? now.xattrs : read_xattrs(Entry::at(seen.disk_path).handle().get()));
}

bool directory_differs(const FileState& before, const Sighting& now) {
  if (!before.only_as_parent) return !same_attributes(before, now);
  // The run did not change this mode. A kill may have left it unlocked, though.
  const mode_t gained = now.state.mode & ~before.mode;
  return gained != 0 && (gained & ~mode_t{S_IRWXU}) == 0 && (before.mode | gained) == now.state.mode;
}

// A file with other names must keep its inode, or they would keep the run's content.
bool must_keep_inode(Kind kind, const FileState& before, const FileState& now) {
  if (!before.is_file() || !now.is_file()) return false;
  return before.content.empty() || (before.inode == now.inode && (before.is_hard_linked() || kind == Kind::metadata));
}

class Scanner {
 public:
  Scanner(const Baseline& baseline, bool finds_conflicts)
      : baseline_(baseline), layout_(baseline.layout()), finds_conflicts_(finds_conflicts) {}

  Changes scan() {
    for (const auto& saved : layout_.saved()) compare(saved.first);
    for (const auto& [path, origin] : layout_.placed()) {
      if (origin.empty()) add_created(path);
    }
    std::erase_if(changes_,
                  [&](const Change& c) { return c.kind == Kind::created && holds_excluded_.contains(c.path); });
    const auto key = [](const Change& change) { return std::pair(change.path, change.kind == Kind::created); };
    std::ranges::sort(changes_, {}, key);
    changes_.erase(std::ranges::unique(changes_, {}, key).begin(), changes_.end());
    return std::move(changes_);
  }

 private:
  std::string_view kept(const std::string& path) const {
    const auto known = layout_.saved().find(path);
    return known != layout_.saved().end() ? known->first : layout_.keep(path);
  }

  void add(Kind kind, std::string_view path, const std::string& location, const FileState& before,
           const Sighting& now) {
    changes_.push_back({.path = path,
                        .location = location == path ? path : layout_.keep(location),
                        .mode_before = before.mode,
                        .mode_now = now.state.mode,
                        .kind = kind,
                        .in_place = must_keep_inode(kind, before, now.state),
                        .conflict = finds_conflicts_ && !baseline_.is_as_left(location, now.state)});
  }

  void compare(std::string_view origin) {
    const FileState before = baseline_.before(origin);
    const std::string location = layout_.location_of(std::string(origin)).value_or("");
    const Sighting seen = location.empty() ? Sighting{} : baseline_.look(location);
    const FileState& now = seen.state;
    if (!location.empty() && layout_.is_renamed(location)) {
      add(Kind::renamed, origin, location, before, seen);
      changes_.back().conflict = finds_conflicts_ && !now.is_directory();
    } else if (!before.exists() || !now.exists() || before.is_directory() != now.is_directory()) {
      if (before.exists() && (!before.only_as_parent || location.empty())) add(Kind::deleted, origin, "", before, {});
      if (now.exists() && !before.only_as_parent) add_created(location);
    } else if (before.is_directory()) {
      if (directory_differs(before, seen)) add(Kind::metadata, origin, location, before, seen);
    } else if (const auto kind = compare_file(before, seen)) {
      add(*kind, origin, location, before, seen);
    }
  }

  void add_created(const std::string& top) {
    for (Strings pending{top}; !pending.empty();) {
      const std::string path = std::move(pending.back());
      pending.pop_back();
      if (layout_.is_renamed(path)) continue;
      if (baseline_.record().info().excludes(layout_.slot_of(path))) {
        for (std::string_view up = path; up != top;) holds_excluded_.emplace(up = parent_path(up));
        continue;
      }
      const Sighting now = baseline_.look(path);
      if (!now.state.exists()) continue;
      add(Kind::created, kept(path), path, {}, now);
      if (!now.state.is_directory() || !entered_.insert(changes_.back().path).second) continue;
      for (const std::string& child : baseline_.children(path)) pending.push_back(join_path(path, child));
    }
  }

  const Baseline& baseline_;
  const Layout& layout_;
  const bool finds_conflicts_;
  Changes changes_;
  std::set<std::string_view> entered_;
  std::set<std::string, std::less<>> holds_excluded_;
};

std::string repository_of(const Layout& layout, const Change& change) {
  if (change.kind != Kind::created) return std::string(git_dir_of(change.path));
  return std::string(git_dir_of(layout.slot_of(std::string(change.path))));
}

// True if someone else has written a ref or an index since the turn began. It may name objects that the run made.
bool has_others_refs(const Baseline& baseline, const std::string& git_dir) {
  constexpr std::array kNoRefs{"objects", "hooks", "lfs", "info", "config"};
  for (Strings pending{git_dir}; !pending.empty();) {
    const std::string directory = std::move(pending.back());
    pending.pop_back();
    const bool is_git_dir = exists(directory + "/HEAD") && exists(directory + "/objects");
    for (const std::string& name : list_directory(directory)) {
      if (is_git_dir && std::ranges::count(kNoRefs, name) > 0) continue;
      const std::string path = join_path(directory, name);
      const FileState now = state_at(path);
      if (now.is_directory()) {
        pending.push_back(path);
      } else if (now.modified.text() > baseline.turn().started && !baseline.is_as_left(path, now) &&
                 !baseline.record().info().excludes(path)) {
        return true;
      }
    }
  }
  return false;
}

void hold_repositories_together(const Baseline& baseline, Changes& changes) {
  std::set<std::string> held;
  std::set<std::string> with_new_objects;
  for (const Change& change : changes) {
    if (change.conflict) held.insert(repository_of(baseline.layout(), change));
    if (change.kind == Kind::created && contains(change.path, "/objects/"))
      with_new_objects.insert(repository_of(baseline.layout(), change));
  }
  for (const std::string& git_dir : with_new_objects) {
    if (!git_dir.empty() && has_others_refs(baseline, git_dir)) held.insert(git_dir);
  }
  held.erase("");
  for (Change& change : changes) {
    if (!held.empty() && held.contains(repository_of(baseline.layout(), change)))
      change.conflict = change.in_held_repository = true;
  }
}

bool same_content(const FileState& before, const Sighting& now) {
  if (before.size != now.state.size) return false;
  if (now.disk_path.empty()) return is_same_content(before.content, now.state.content);
  try {
    return has_content(Entry::at(now.disk_path).open(O_RDONLY).get(), before.size, before.content);
  } catch (const SystemFailure& failure) {
    if (failure.error != EACCES && failure.error != ENOENT) throw;
    return false;
  }
}

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::array<std::string_view, 5> kNames{"created", "deleted", "modified", "metadata", "renamed"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::optional<Kind> compare_file(const FileState& before, const Sighting& now) {
  if ((before.mode & S_IFMT) != (now.state.mode & S_IFMT) || before.target != now.state.target) return Kind::modified;
  // The run was refused, or killed, before this file's content was saved.
  if (before.is_file() && before.content.empty())
    return before.mode == now.state.mode ? std::nullopt : std::optional(Kind::metadata);
  if (before.is_file() && !same_content(before, now)) return Kind::modified;
  if (before.modified != now.state.modified || !same_attributes(before, now)) return Kind::metadata;
  return std::nullopt;
}

Changes list_changes(const Baseline& baseline) {
  return Scanner(baseline, false).scan();
}

Changes find_changes(Baseline& baseline) {
  if (!baseline.is_against_disk()) return list_changes(baseline);
  baseline.find_other_names();
  baseline.find_other_runs_changes();
  Changes changes = Scanner(baseline, true).scan();
  hold_repositories_together(baseline, changes);
  return changes;
}

}  // namespace cordon
