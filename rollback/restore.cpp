#include "rollback/restore.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon {
namespace {

using Kind = Change::Kind;
using PathSet = std::set<std::string, std::less<>>;
constexpr auto kChange = Entry::Intent::change;

struct Conflict {
  const char* cause;
};

constexpr Conflict kChangedSince{"changed after the run"};

bool is_under_any(const PathSet& roots, std::string_view path) {
  if (path.empty() || roots.empty()) return false;
  while (!roots.contains(path) && path.size() > 1) path = parent_path(path);
  return roots.contains(path);
}

void add_with_ancestors(PathSet& paths, std::string_view path) {
  while (paths.emplace(path).second && path.size() > 1) path = parent_path(path);
}

class Selection {
 public:
  explicit Selection(const Strings& paths) : chosen_(paths.begin(), paths.end()) {
    for (const std::string& path : paths) add_with_ancestors(needed_, path);
  }

  bool calls_for(const Change& change) const {
    if (is_under_any(chosen_, change.path) || is_under_any(chosen_, change.location)) return true;
    if (is_out_of_place(change) && needed_.contains(change.path)) return true;
    if (change.before.is_hard_linked() && linked_.contains(change.before.inode)) return true;
    if (change.kind == Kind::deleted && displaced_.contains(change.before.inode)) return true;
    const bool intrudes = change.kind == Kind::created || change.kind == Kind::renamed;
    return intrudes && (is_under_any(chosen_, change.slot) || is_under_any(cleared_, change.slot));
  }

  void add(const Change& change) {
    if (change.kind != Kind::created) add_with_ancestors(needed_, change.path);
    if (is_out_of_place(change)) cleared_.insert(change.path);
    if (change.before.is_hard_linked()) linked_.insert(change.before.inode);
    if (change.now.is_file() && change.now.inode != change.before.inode) displaced_.insert(change.now.inode);
  }

 private:
  static bool is_out_of_place(const Change& change) {
    return change.kind == Kind::deleted || change.kind == Kind::renamed;
  }

  PathSet chosen_;
  PathSet needed_;                   // origins that must be in their places
  PathSet cleared_;                  // places that must be given up
  std::set<std::string> linked_;     // inodes whose names go together
  std::set<std::string> displaced_;  // inodes that will lose their place, and may have been renamed into it
};

// The steps: remove what was created, put each origin back in its place from the top down, and last set the
// directories' metadata from the bottom up. Each step looks at the disk first, so any of them can be done twice.
class Restorer {
 public:
  Restorer(RollbackRecord& record, const std::vector<Change>& plan, const RestoreOptions& options)
      : record_(record), layout_(record.layout()), plan_(plan), options_(options) {
    for (const auto& [origin, before] : layout_.saved) {
      if (before.is_hard_linked()) names_by_inode_[before.inode].push_back(origin);
    }
  }

  RestoreResult run() {
    for (const Change& change : plan_) {
      if (!is_held(change) || !blocked_.insert(change.held_repository).second) continue;
      result_.problems.push_back({change.held_repository, "used after the run, so it is left whole", true});
    }
    for (const Change& change : std::views::reverse(plan_)) {
      if (change.kind == Kind::created) step(change, [&] { remove_created(change); });
    }
    // First, so that lost names can be linked to them.
    for (const Change& change : plan_) {
      if (is_in_place(change)) step(change, [&] { rewrite_in_place(change); });
    }
    for (const Change& change : plan_) {
      if (change.kind == Kind::created || is_in_place(change)) continue;
      if (is_under_any(blocked_, change.path)) continue;
      const bool done = step(change, [&] { change.before.is_directory() ? put_directory(change) : put_file(change); });
      if (!done) blocked_.insert(change.path);
    }
    remove_emptied_directories();
    finish_directories();
    record_.end_restore(options_.paths.empty() && result_.problems.empty());
    return std::move(result_);
  }

 private:
  bool attempt(const std::string& path, const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const Conflict& conflict) {
      if (reported_.insert(path).second) result_.problems.push_back({path, conflict.cause, true});
    } catch (const SystemFailure& failure) {
      const bool blocked = failure.error == ELOOP || failure.error == ENOTDIR;
      result_.problems.push_back({path, failure.error == EBADMSG ? "its saved content is damaged"
                                        : blocked                ? "a directory above it is now a symlink or a file"
                                                                 : errno_text(failure.error)});
    }
    return false;
  }

  bool is_held(const Change& change) const { return !options_.force && !change.held_repository.empty(); }

  bool step(const Change& change, const std::function<void()>& action) {
    const bool done = !is_held(change) && attempt(change.path, action);
    result_.restored += done ? 1 : 0;
    if (options_.on_progress) options_.on_progress(++steps_, plan_.size());
    return done;
  }

  void check_expendable(const std::string& path, const FileState& now) const {
    if (!options_.force && !record_.is_as_left(path, now)) throw Conflict(kChangedSince);
  }

  void remove_created(const Change& change) {
    const auto entry = Entry::find(change.path, kChange);
    const FileState now = entry ? entry->state() : FileState{};
    if (!now.exists()) return;
    check_expendable(change.path, now);
    if (::unlinkat(entry->directory(), entry->name(), now.is_directory() ? AT_REMOVEDIR : 0) == 0) return;
    insist(errno == ENOTEMPTY || errno == EEXIST);
    not_yet_empty_.insert(now.inode);
  }

  // A file with other names must keep its inode, or they would keep the run's content.
  static bool is_in_place(const Change& change) {
    const FileState& before = change.before;
    if (!before.is_file() || !change.now.is_file()) return false;
    return before.content.empty() ||
           (before.inode == change.now.inode && (before.is_hard_linked() || change.kind == Kind::metadata));
  }

  void rewrite_in_place(const Change& change) {
    const Entry entry = Entry::at(change.location);
    const FileState now = entry.state();
    const auto difference = compare_file(change.before, change.location, now);
    if (!difference) return;
    check_expendable(change.location, now);
    const Fd content = difference == Kind::modified ? record_.objects().open_verified(change.before.content) : Fd();
    record_.begin_overwrite(now, change.before);
    if (content) copy_content(content.get(), entry.open(O_WRONLY | O_TRUNC).get());
    FileState wanted = change.before;
    if (wanted.content.empty()) wanted.xattrs = read_xattrs(entry.handle().get());
    apply_metadata(entry.handle().get(), wanted);
  }

  void move_directory(const std::string& from, const std::string& to) {
    record_.before_rename(from, to, false);
    const Entry source = Entry::at(from, kChange);
    const Entry target = Entry::at(to, kChange);
    const Unlock its_parent_link(source.handle().get(), S_IWUSR);
    const bool moved = ::renameat(source.directory(), source.name(), target.directory(), target.name()) == 0;
    const int error = errno;
    record_.after_rename(moved);
    if (!moved) throw SystemFailure{error};
  }

  // A directory that cannot go yet is moved aside: it is due somewhere else, or holds something that is.
  void vacate(const std::string& path) {
    {
      const Entry entry = Entry::at(path, kChange);
      const FileState now = entry.state();
      if (!now.exists()) return;
      check_expendable(path, now);
      if (!now.is_directory()) return insist(::unlinkat(entry.directory(), entry.name(), 0) == 0);
      if (!layout_.is_renamed(path) && ::unlinkat(entry.directory(), entry.name(), AT_REMOVEDIR) == 0) return;
      set_aside_.emplace(now.inode, path);
    }
    move_directory(path, join_path(parent_path(path), "cordon-kept-" + random_hex(4)));
  }

  // For directories that are not the run's to restore: excluded ones, and those removed after it.
  static void make_parents(const std::string& path) {
    Strings missing;
    for (std::string up = path; !Entry::find(up);) missing.push_back(up = parent_path(up));
    for (const std::string& directory : std::views::reverse(missing)) {
      const Entry entry = Entry::at(directory, kChange);
      if (::mkdirat(entry.directory(), entry.name(), 0777) != 0) throw SystemFailure{errno == EEXIST ? ENOTDIR : errno};
    }
  }

  void put_directory(const Change& change) {
    const std::string& origin = change.path;
    const auto location = layout_.location_of(origin);
    const bool survives = location && state_at(*location).is_directory();
    if (survives && location == origin) return;
    if (!survives && location && layout_.is_renamed(*location)) {
      if (!options_.force) throw Conflict{"was renamed by the run, and moved or removed after it"};
      record_.mark_new(*location);
    }
    make_parents(origin);
    if (survives) {
      vacate(origin);
      return move_directory(layout_.location_of(origin).value_or(*location), origin);
    }
    if (layout_.is_renamed(origin) || !state_at(origin).is_directory()) vacate(origin);
    const Entry entry = Entry::at(origin, kChange);
    const bool occupied = entry.state().exists();
    if (layout_.origin_of(origin) != origin) record_.adopt(origin, occupied ? entry.children() : Strings{});
    if (!occupied) insist(::mkdirat(entry.directory(), entry.name(), 0700) == 0);
  }

  // Another name of the same file that is as it was. The original inode is the best, as it may have names elsewhere.
  std::optional<std::string> find_twin(const Change& change) {
    if (!change.before.is_hard_linked()) return std::nullopt;
    std::optional<std::string> twin;
    Strings& names = names_by_inode_[change.before.inode];
    for (std::string& name : names) {
      const auto location = name == change.path ? std::nullopt : layout_.location_of(name);
      const FileState now = location ? state_at(*location) : FileState{};
      const bool is_original = now.inode == change.before.inode;
      if (!now.is_file() || (twin && !is_original) || compare_file(change.before, *location, now)) continue;
      twin = location;
      if (!is_original) continue;
      std::swap(name, names.front());
      break;
    }
    return twin;
  }

  void make_file(const Change& change, int directory, const std::string& name) {
    const FileState& before = change.before;
    if (const auto twin = find_twin(change)) {
      const Entry source = Entry::at(*twin);
      if (::linkat(source.directory(), source.name(), directory, name.c_str(), 0) == 0) return;
    }
    if (before.is_file()) {
      const Fd content = record_.objects().open_verified(before.content);
      const Fd file = open_at(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
      insist(static_cast<bool>(file));
      copy_content(content.get(), file.get());
    } else if (S_ISLNK(before.mode)) {
      insist(::symlinkat(before.target.c_str(), directory, name.c_str()) == 0);
    } else {
      errno = ENOTSUP;
      insist((S_ISFIFO(before.mode) || S_ISSOCK(before.mode)) &&
             ::mknodat(directory, name.c_str(), before.mode, 0) == 0);
    }
    apply_metadata(open_at(directory, name, O_PATH | O_NOFOLLOW).get(), before);
  }

  void put_file(const Change& change) {
    const std::string& origin = change.path;
    make_parents(origin);
    if (state_at(origin).is_directory()) vacate(origin);
    if (layout_.origin_of(origin) != origin) record_.adopt(origin, {});
    const Entry entry = Entry::at(origin, kChange);
    check_expendable(origin, entry.state());
    // The same name each time, so that a second try clears what an interrupted one left.
    const std::string temporary = ".cordon-restore-" + record_.info().id;
    ::unlinkat(entry.directory(), temporary.c_str(), 0);
    try {
      make_file(change, entry.directory(), temporary);
      insist(::renameat(entry.directory(), temporary.c_str(), entry.directory(), entry.name()) == 0);
    } catch (const SystemFailure&) {
      ::unlinkat(entry.directory(), temporary.c_str(), 0);
      throw;
    }
  }

  void remove_emptied_directories() {
    if (not_yet_empty_.empty() && set_aside_.empty()) return;
    const std::vector<Change> left = find_changes(record_);
    for (const Change& change : std::views::reverse(left)) {
      if (change.kind != Kind::created || !not_yet_empty_.contains(change.now.inode)) continue;
      attempt(change.path, [&] { remove_created(change); });
    }
    for (const auto& [inode, path] : set_aside_) report_if_still_aside(inode, path);
  }

  void report_if_still_aside(const std::string& inode, const std::string& path) {
    const std::string parent(parent_path(path));
    attempt(path, [&] {
      for (const std::string& name : Entry::at(parent).children()) {
        if (!name.starts_with("cordon-kept-") || state_at(join_path(parent, name)).inode != inode) continue;
        result_.problems.push_back({path, "restored, but the directory that had taken its place is kept as " + name});
      }
    });
  }

  void finish_directories() {
    PathSet changed;
    for (const Change& change : plan_) {
      if (change.before.is_directory()) changed.insert(change.path);
    }
    const PathSet chosen(options_.paths.begin(), options_.paths.end());
    for (const auto& entry : std::views::reverse(layout_.saved)) {
      const std::string& origin = entry.first;
      const FileState& before = entry.second;
      if (!before.is_directory() || is_under_any(blocked_, origin) || layout_.location_of(origin) != origin) continue;
      if (!chosen.empty() && !changed.contains(origin) && !is_under_any(chosen, origin)) continue;
      attempt(origin, [&] {
        const FileState now = state_at(origin);
        if (!now.is_directory()) return;
        const Fd handle = Entry::at(origin).handle();
        if (changed.contains(origin)) {
          apply_metadata(handle.get(), before);
        } else if (now.modified != before.modified) {
          apply_time(handle.get(), before.modified);
        }
      });
    }
  }

  RollbackRecord& record_;
  const Layout& layout_;
  const std::vector<Change>& plan_;
  const RestoreOptions& options_;
  RestoreResult result_;
  std::size_t steps_ = 0;
  std::map<std::string, Strings> names_by_inode_;
  std::set<std::string> not_yet_empty_;           // inodes
  std::map<std::string, std::string> set_aside_;  // where each inode was
  PathSet blocked_;
  PathSet reported_;
};

}  // namespace

std::vector<Change> select_changes(std::vector<Change> changes, const Strings& paths) {
  if (paths.empty()) return changes;
  Selection selection(paths);
  std::vector<bool> selected(changes.size());
  for (bool grew = true; std::exchange(grew, false);) {
    for (std::size_t i = 0; i < changes.size(); ++i) {
      if (selected[i] || !selection.calls_for(changes[i])) continue;
      selection.add(changes[i]);
      selected[i] = grew = true;
    }
  }
  std::vector<Change> plan;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (selected[i]) plan.push_back(std::move(changes[i]));
  }
  return plan;
}

RestoreResult restore(RollbackRecord& record, const std::vector<Change>& plan, const RestoreOptions& options) {
  return Restorer(record, plan, options).run();
}

}  // namespace cordon
