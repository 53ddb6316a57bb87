#include "rollback/restore.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "rollback/journal.h"
#include "rollback/repository.h"

namespace cordon {
namespace {

using Kind = Change::Kind;
using PathSet = std::set<std::string, std::less<>>;
constexpr auto kChange = Entry::Intent::change;

struct Conflict {
  const char* cause;
};

struct Unsaved {
  int error;
};

constexpr Conflict kChangedSince{"changed after the run, or by someone else during it"};

bool is_under_any(const PathSet& roots, std::string_view path) {
  if (path.empty() || roots.empty()) return false;
  while (!roots.contains(path) && path.size() > 1) path = parent_path(path);
  return roots.contains(path);
}

void add_with_ancestors(PathSet& paths, std::string_view path) {
  while (paths.emplace(path).second && path.size() > 1) path = parent_path(path);
}

// A change with its old state, which is too large to keep for them all.
struct Step {
  Step(const Baseline& baseline, const Change& change)
      : kind(change.kind),
        path(change.path),
        location(change.location),
        before(kind == Kind::created ? FileState{} : baseline.before(path)) {}

  Kind kind;
  std::string path;
  std::string location;
  FileState before;
};

class Selection {
 public:
  Selection(const Baseline& baseline, const Strings& paths) : baseline_(baseline), chosen_(paths.begin(), paths.end()) {
    for (const std::string& path : paths) add_with_ancestors(needed_, path);
  }

  bool calls_for(const Change& change) const {
    if (is_under_any(chosen_, change.path) || is_under_any(chosen_, change.location)) return true;
    if (is_out_of_place(change) && needed_.contains(change.path)) return true;
    if (S_ISREG(change.mode_before) && (!linked_.empty() || (change.kind == Kind::deleted && !displaced_.empty()))) {
      const std::string inode = baseline_.before(change.path).inode;
      if (linked_.contains(inode) || (change.kind == Kind::deleted && displaced_.contains(inode))) return true;
    }
    if (change.kind != Kind::created && change.kind != Kind::renamed) return false;
    const std::string slot = baseline_.layout().slot_of(std::string(change.location));
    return is_under_any(chosen_, slot) || is_under_any(cleared_, slot);
  }

  void add(const Change& change) {
    const Step step(baseline_, change);
    const FileState now = S_ISREG(change.mode_now) ? baseline_.look(step.location).state : FileState{};
    if (change.kind != Kind::created) add_with_ancestors(needed_, change.path);
    if (is_out_of_place(change)) cleared_.insert(step.path);
    if (step.before.is_hard_linked()) linked_.insert(step.before.inode);
    if (now.is_file() && now.inode != step.before.inode) displaced_.insert(now.inode);
  }

 private:
  static bool is_out_of_place(const Change& change) {
    return change.kind == Kind::deleted || change.kind == Kind::renamed;
  }

  const Baseline& baseline_;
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
  Restorer(RollbackJournal& journal, Baseline& baseline, const Changes& plan, const RestoreOptions& options)
      : journal_(journal), baseline_(baseline), layout_(baseline.layout()), plan_(plan), options_(options) {
    for (const auto& [origin, saved] : layout_.saved()) {
      if (saved.is_hard_linked) names_by_inode_[baseline.before(origin).inode].emplace_back(origin);
    }
  }

  RestoreResult run() {
    for (const Change& change : plan_) {
      if (!is_held(change) || git_dir_of(change.path).empty()) continue;
      if (const auto [git_dir, is_new] = blocked_.emplace(git_dir_of(change.path)); is_new)
        result_.problems.push_back({*git_dir, "used after the run, so it is left whole", true});
    }
    for (const Change& change : std::views::reverse(plan_)) {
      if (change.kind == Kind::created) step(change, &Restorer::remove_created);
    }
    // First, so that lost names can be linked to them.
    for (const Change& change : plan_) {
      if (change.in_place) step(change, &Restorer::rewrite_in_place);
    }
    for (const Change& change : plan_) {
      if (change.kind == Kind::created || change.in_place || is_under_any(blocked_, change.path)) continue;
      if (!step(change, S_ISDIR(change.mode_before) ? &Restorer::put_directory : &Restorer::put_file))
        blocked_.emplace(change.path);
    }
    remove_emptied_directories();
    finish_directories();
    return std::move(result_);
  }

 private:
  bool attempt(const std::string& path, const std::function<void()>& action) {
    bool done = false;
    try {
      action();
      done = true;
    } catch (const Conflict& conflict) {
      if (reported_.insert(path).second) result_.problems.push_back({path, conflict.cause, true});
    } catch (const Unsaved& failure) {
      result_.problems.push_back({path, "what is there now cannot be saved (" + errno_text(failure.error) +
                                            "); --discard restores without saving it"});
    } catch (const SystemFailure& failure) {
      const bool blocked = failure.error == ELOOP || failure.error == ENOTDIR;
      result_.problems.push_back({path, failure.error == EBADMSG ? "its saved content is damaged"
                                        : blocked                ? "a directory above it is now a symlink or a file"
                                                                 : errno_text(failure.error)});
    }
    journal_.after_call();
    return done;
  }

  // The journal saves what a restore changes, as it does for a run.
  void announce(const std::string& path) const {
    if (const int error = journal_.before_change(path)) throw Unsaved{error};
  }

  bool is_held(const Change& change) const { return !options_.force && change.in_held_repository; }

  bool step(const Change& change, void (Restorer::*action)(const Step&)) {
    const bool done =
        !is_held(change) && attempt(std::string(change.path), [&] { (this->*action)(Step(baseline_, change)); });
    result_.restored += done ? 1 : 0;
    if (options_.on_progress) options_.on_progress(++steps_, plan_.size());
    return done;
  }

  void check_expendable(const std::string& path, const FileState& now) const {
    if (!options_.force && !baseline_.is_as_left(path, now)) throw Conflict(kChangedSince);
  }

  // The state is taken before anything is unlocked, which the journal must not see.
  void prepare_to_replace(const std::string& path) const {
    check_expendable(path, state_at(path));
    announce(path);
  }

  void remove_created(const Step& change) {
    const FileState now = state_at(change.path);
    if (!now.exists()) return;
    prepare_to_replace(change.path);
    const Entry entry = Entry::at(change.path, kChange);
    if (::unlinkat(entry.directory(), entry.name(), now.is_directory() ? AT_REMOVEDIR : 0) == 0) return;
    insist(errno == ENOTEMPTY || errno == EEXIST);
    not_yet_empty_.insert(now.inode);
  }

  void rewrite_in_place(const Step& change) {
    FileState wanted = change.before;
    const auto difference = compare_file(wanted, baseline_.look(change.location));
    if (!difference) return;
    prepare_to_replace(change.location);
    const Entry entry = Entry::at(change.location);
    if (difference == Kind::modified) {
      objects_.verify(wanted.content, wanted.size);
      objects_.copy_to(wanted.content, wanted.size, entry.open(O_WRONLY | O_TRUNC).get());
    }
    if (wanted.content.empty()) wanted.xattrs = read_xattrs(entry.handle().get());
    apply_metadata(entry.handle().get(), wanted);
  }

  void move_directory(const std::string& from, const std::string& to) {
    if (const int error = journal_.before_rename(from, true, to, true, false)) throw Unsaved{error};
    try {
      const Entry source = Entry::at(from, kChange);
      const Entry target = Entry::at(to, kChange);
      const Unlock its_parent_link(source.handle().get(), S_IWUSR);
      insist(::renameat(source.directory(), source.name(), target.directory(), target.name()) == 0);
    } catch (const SystemFailure&) {
      journal_.after_rename(false);
      throw;
    }
    journal_.after_rename(true);
    journal_.after_call();
    if (const auto origin = layout_.origin_of(to)) layout_.entry(*origin);
    layout_.rename(from, to, false);
  }

  // A directory that cannot go yet is moved aside: it is due somewhere else, or holds something that is.
  void vacate(const std::string& path) {
    const FileState now = state_at(path);
    if (!now.exists()) return;
    prepare_to_replace(path);
    {
      const Entry entry = Entry::at(path, kChange);
      if (!now.is_directory()) return insist(::unlinkat(entry.directory(), entry.name(), 0) == 0);
      if (!layout_.is_renamed(path) && ::unlinkat(entry.directory(), entry.name(), AT_REMOVEDIR) == 0)
        return journal_.after_call();
    }
    set_aside_.emplace(now.inode, path);
    move_directory(path, join_path(parent_path(path), "cordon-kept-" + random_hex(4)));
  }

  // For directories that are not the run's to restore: excluded ones, and those removed after it.
  void make_parents(const std::string& path) const {
    Strings missing;
    for (std::string up = path; !Entry::find(up);) missing.push_back(up = parent_path(up));
    for (const std::string& directory : std::views::reverse(missing)) {
      if (state_at(directory).exists()) throw SystemFailure{ENOTDIR};
      announce(directory);
      const Entry entry = Entry::at(directory, kChange);
      insist(::mkdirat(entry.directory(), entry.name(), 0777) == 0);
    }
  }

  void put_directory(const Step& change) {
    const std::string& origin = change.path;
    const auto location = layout_.location_of(origin);
    const bool survives = location && state_at(*location).is_directory();
    if (survives && location == origin) return;
    if (!survives && location && layout_.is_renamed(*location)) {
      if (!options_.force) throw Conflict{"was renamed by the run, and moved or removed after it"};
      layout_.mark_new(*location);
    }
    make_parents(origin);
    if (survives) {
      vacate(origin);
      return move_directory(layout_.location_of(origin).value_or(*location), origin);
    }
    if (layout_.is_renamed(origin) || !state_at(origin).is_directory()) vacate(origin);
    announce(origin);
    const Entry entry = Entry::at(origin, kChange);
    const bool occupied = entry.state().exists();
    if (layout_.origin_of(origin) != origin) layout_.adopt(origin, occupied ? entry.children() : Strings{});
    if (!occupied) insist(::mkdirat(entry.directory(), entry.name(), 0700) == 0);
  }

  // Another name of the same file that is as it was. The original inode is the best, as it may have names elsewhere.
  std::optional<std::string> find_twin(const Step& change) {
    if (!change.before.is_hard_linked()) return std::nullopt;
    std::optional<std::string> twin;
    Strings& names = names_by_inode_[change.before.inode];
    for (std::string& name : names) {
      const auto location = name == change.path ? std::nullopt : layout_.location_of(name);
      const FileState now = location ? state_at(*location) : FileState{};
      const bool is_original = now.inode == change.before.inode;
      if (!now.is_file() || (twin && !is_original) || compare_file(change.before, {now, *location})) continue;
      twin = location;
      if (!is_original) continue;
      std::swap(name, names.front());
      break;
    }
    return twin;
  }

  void make_file(const Step& change, int directory, const std::string& name) {
    const FileState& before = change.before;
    if (const auto twin = find_twin(change)) {
      const Entry source = Entry::at(*twin);
      if (::linkat(source.directory(), source.name(), directory, name.c_str(), 0) == 0) return;
    }
    if (before.is_file()) {
      const Fd file = open_at(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
      insist(static_cast<bool>(file));
      objects_.copy_to(before.content, before.size, file.get());
    } else if (S_ISLNK(before.mode)) {
      insist(::symlinkat(before.target.c_str(), directory, name.c_str()) == 0);
    } else {
      errno = ENOTSUP;
      insist((S_ISFIFO(before.mode) || S_ISSOCK(before.mode)) &&
             ::mknodat(directory, name.c_str(), before.mode, 0) == 0);
    }
    apply_metadata(open_at(directory, name, O_PATH | O_NOFOLLOW).get(), before);
  }

  void put_file(const Step& change) {
    const std::string& origin = change.path;
    make_parents(origin);
    if (state_at(origin).is_directory()) vacate(origin);
    if (layout_.origin_of(origin) != origin) layout_.adopt(origin, {});
    prepare_to_replace(origin);
    // If a kill leaves it, it is a file that this turn made. A later restore may bring it back, so needs another name.
    const RollbackRecord& record = baseline_.record();
    const std::string temporary = ".cordon-restore-" + record.info().id + "-" + std::to_string(record.turns().size());
    announce(join_path(parent_path(origin), temporary));
    const Entry entry = Entry::at(origin, kChange);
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
    const Changes left = list_changes(baseline_);
    for (const Change& change : std::views::reverse(left)) {
      if (change.kind != Kind::created || !S_ISDIR(change.mode_now)) continue;
      const Step removal(baseline_, change);
      attempt(removal.path, [&] {
        if (not_yet_empty_.contains(state_at(removal.path).inode)) remove_created(removal);
      });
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
      if (S_ISDIR(change.mode_before)) changed.emplace(change.path);
    }
    const PathSet chosen(options_.paths.begin(), options_.paths.end());
    for (const auto& saved : std::views::reverse(layout_.saved())) {
      if (!saved.second.is_directory()) continue;
      const std::string origin(saved.first);
      if (is_under_any(blocked_, origin) || layout_.location_of(origin) != origin) continue;
      if (!chosen.empty() && !changed.contains(origin) && !is_under_any(chosen, origin)) continue;
      attempt(origin, [&] {
        const FileState now = state_at(origin);
        const FileState before = baseline_.before(origin);
        if (!now.is_directory() || (!changed.contains(origin) && now.modified == before.modified)) return;
        announce(origin);
        const Fd handle = Entry::at(origin).handle();
        if (changed.contains(origin)) {
          apply_metadata(handle.get(), before);
        } else {
          apply_time(handle.get(), before.modified);
        }
      });
    }
  }

  RollbackJournal& journal_;
  Baseline& baseline_;
  const ObjectStore& objects_ = baseline_.record().objects();
  Layout& layout_;
  const Changes& plan_;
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

Changes select_changes(const Baseline& baseline, Changes changes, const Strings& paths) {
  if (paths.empty()) return changes;
  Selection selection(baseline, paths);
  std::vector<bool> selected(changes.size());
  for (bool grew = true; std::exchange(grew, false);) {
    for (std::size_t i = 0; i < changes.size(); ++i) {
      if (selected[i] || !selection.calls_for(changes[i])) continue;
      selection.add(changes[i]);
      selected[i] = grew = true;
    }
  }
  Changes plan;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (selected[i]) plan.push_back(changes[i]);
  }
  return plan;
}

RestoreResult restore(RollbackRecord& record, Baseline& baseline, const Changes& plan, const RestoreOptions& options) {
  const auto journal = RollbackJournal::reopen(record, {.kind = Turn::Kind::restore,
                                                        .back_to = baseline.number(),
                                                        .of_chosen_paths = !options.paths.empty(),
                                                        .discards = options.discards});
  RestoreResult result = Restorer(*journal, baseline, plan, options).run();
  journal->finish_restore(!result.problems.empty());
  return result;
}

}  // namespace cordon
