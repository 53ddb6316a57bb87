#include "policy/review/decide.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/review/hook_stubs.h"
#include "policy/review/known.h"
#include "policy/review/trail.h"
#include "policy/rules/git_index.h"

namespace cordon {
namespace {

using Kind = ReviewItem::Kind;
using Holds = Content::Kind;

void put(const std::string& path, const Content& content) {
  if (!put_content(path, content))
    throw Error("file-not-written", "cannot write " + path + ": " + errno_text(errno), "mend that, and try again", 1);
}

// Has git look at the file again. git itself is not asked, since it would obey a config that may still wait for review.
void show_to_git(const ReviewItem& item) {
  if (item.kind == Kind::hook) return remove_hook_stub(item);
  if (item.work_tree.empty() || item.kind != Kind::held) return;
  set_excluded(item.common_dir, item.relative_path(), false);
  const std::string lock = item.git_dir + "/index.lock";
  if (item.staged.empty() || !exists(item.git_dir + "/index")) return;
  if (!Fd(open_without_links(AT_FDCWD, lock.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600)))
    throw Error("index-locked", "cannot make " + lock + ": " + errno_text(errno), "let git finish, and try again", 1);
  Content index = read_content(item.git_dir + "/index", kLargestGitIndex);
  const auto modified = link_status_of(item.git_dir + "/index").value_or(FileStatus{}).st_mtim;
  const auto is_it = [&](std::string_view path) { return path.empty() || path == item.relative_path(); };
  bool changed = false;
  for (const IndexEntry& entry : read_git_index(index.bytes, item.staged.size(), is_it).entries) {
    if (entry.id != item.staged) continue;
    set_entry_assumed(index.bytes, entry, item.staged.size(), false);
    set_entry_status(index.bytes, entry, {});
    changed = true;
  }
  if (changed) seal_git_index(index.bytes, item.staged.size());
  const Fd directory(open_without_links(AT_FDCWD, item.git_dir.c_str(), O_PATH));
  const int error = !changed || put_content(directory.get(), "index", index, &modified) ? 0 : errno;
  ::unlink(lock.c_str());
  if (error != 0)
    throw Error("file-not-written", "cannot write git's index: " + errno_text(error), "mend that, and try again", 1);
}

void forget(const ReviewStore& store, const ReviewItem& item, const Content& now) {
  const Fd lock = store.lock();
  if (item.kind != Kind::changed) return store.erase(item.kind, item.path);
  settle_changed(store, store.find(item.kind, item.path).value_or(item), now);
}

void put_back_keys(const Concern& concern, const std::string& project, const HostGit& git) {
  const std::string& path = concern.item.path;
  const GitConfig before = weighty_entries(concern.item.content, path, project);
  const GitConfig after = weighty_entries(concern.now, path, project);
  std::map<std::string, std::pair<Strings, Strings>> by_name;
  for (const GitConfigEntry& entry : before) by_name[entry.name].first.push_back(entry.value.value_or("true"));
  for (const GitConfigEntry& entry : after) by_name[entry.name].second.push_back(entry.value.value_or("true"));
  for (const auto& [name, values] : by_name) {
    if (values.first == values.second) continue;
    if (!values.second.empty()) git.require({"config", "--file", path, "--unset-all", "--", name});
    for (const std::string& value : values.first) git.require({"config", "--file", path, "--add", "--", name, value});
    if (!name.starts_with("remote.") || !name.ends_with(".url")) continue;
    // A remote comes and goes whole.
    const std::string section = name.substr(0, name.rfind('.'));
    if (values.first.empty()) git.run({"config", "--file", path, "--remove-section", "--", section});
    for (const GitConfigEntry& entry : parse_git_config(concern.item.content.bytes).value_or(GitConfig{})) {
      if (values.second.empty() && entry.name == section + ".fetch")
        git.require({"config", "--file", path, "--add", "--", entry.name, entry.value.value_or("")});
    }
  }
}

// Returns where.
std::string set_aside(const ReviewStore& store, const ReviewItem& item, const Content& content) {
  constexpr std::size_t kLongestName = 200;  // which leaves room for the run's id
  const std::string name(base_name(item.path).substr(0, kLongestName));
  const std::string aside = canonical_path(store.make("rejected")) + "/" + name + "." + item.runs.back();
  std::string kept = aside;
  for (int copy = 2; link_status_of(kept); ++copy) kept = aside + "." + std::to_string(copy);
  put(kept, content);
  return kept;
}

// What a decision replaces may be the user's only copy: the run may have renamed it, or they may have edited it since.
std::string keep_replaced(const ReviewStore& store, const ReviewItem& item) {
  const Content now = content_to_keep(item.path);
  if ((!now.is(Holds::file) && !now.is(Holds::symlink)) || is_hook_stub(now) || now.same_as(item.content)) return "";
  return "what was there is now " + set_aside(store, item, now);
}

std::string put_back(const ReviewStore& store, const Concern& concern, const HostGit& git) {
  const ReviewItem& item = concern.item;
  if (concern.now.is(Holds::directory))
    throw Error("not-a-file", item.path + " is a directory", "look into it by hand, and then accept it", 1);
  std::string note;
  if (is_git_config_file(item.path) && concern.now.is(Holds::file) && parse_git_config(concern.now.bytes)) {
    note = keep_replaced(store, item);
    put(item.path, concern.now);  // it loses any other name
    put_back_keys(concern, store.project(), git);
  } else if (const auto merged = with_kept_keys(item.path, item.content)) {
    note = keep_replaced(store, item);
    put(item.path, *merged);
  } else if (!item.content.is(Holds::unknown) && !item.content.is(Holds::directory) &&
             !item.path.ends_with("/.claude.json")) {
    note = keep_replaced(store, item);
    put(item.path, item.content);
  } else {
    // It may be the user's, and no copy was kept.
    const Fd parent(open_without_links(AT_FDCWD, std::string(parent_path(item.path)).c_str(), O_PATH));
    const std::string name(base_name(item.path));
    std::string kept;
    if (concern.now.is(Holds::unknown)) {
      kept = item.path + ".rejected";
      if (::renameat2(parent.get(), name.c_str(), parent.get(), (name + ".rejected").c_str(), RENAME_NOREPLACE) != 0)
        throw Error("file-not-written", "cannot move " + item.path + ": " + errno_text(errno), "move it by hand", 1);
    } else {
      kept = set_aside(store, item, concern.now);
      put(item.path, {});
    }
    return "it is now " + kept;
  }
  return note;
}

}  // namespace

std::vector<Concern> gather_concerns(const ReviewStore& store) {
  std::vector<Concern> concerns;
  if (!exists(store.directory())) return concerns;
  const Fd lock = store.lock();
  for (const ReviewItem& item : store.items()) {
    const auto is_running = [&](const std::string& run) { return is_live(store, run); };
    if (std::optional<Concern> concern = weigh(item, store.project())) {
      concerns.push_back(std::move(*concern));
    } else if (std::ranges::none_of(item.runs, is_running)) {
      if (!item.common_dir.empty()) set_excluded(item.common_dir, item.relative_path(), false);
      store.erase(item.kind, item.path);
    }
  }
  sort_concerns(concerns);
  return concerns;
}

void catch_up(const ReviewStore& store, const HostGit& git) {
  for (const SavedTrail& trail : saved_trails(store)) {
    save_finds(store, trail.run, trail.plan);
    if (trail.live) continue;
    try {
      for (const std::string& git_dir : trail.tips ? trail.plan.guarded : Strings{})
        KnownContent(store, {.common_dir = git_dir}, git).disown_tips_since(*trail.tips);
    } catch (const Error&) {
      continue;  // while the trail stays, it keeps the run's commits from being trusted
    }
    remove_trail(store, trail.run);
  }
  remove_hook_stubs(store);
}

Strings unchecked_runs(const ReviewStore& store) {
  Strings runs = list_directory(store.directory() + "/trails");
  std::erase_if(runs, [&](const std::string& run) {
    return run.starts_with('.') || is_live(store, run) || !exists(store.directory() + "/trails/" + run);
  });
  std::ranges::sort(runs);
  return runs;
}

std::string accept(const ReviewStore& store, const Concern& concern, const HostGit& git) {
  const ReviewItem& item = concern.item;
  if (item.kind == Kind::committed) {
    KnownContent(store, {}, git).remember(item.path, item.content);
    forget(store, item, {});
    return "the file stays as it is until git writes it";
  }
  if (item.kind != Kind::changed && item.content.is(Holds::unknown))
    throw Error("too-large", item.path + " was over 8 MiB, and was not kept", "reject it, and check it out with git",
                1);
  std::string note;
  if (item.kind == Kind::hooks_path) {
    git.require({"config", "--file", item.path, "--", "core.hooksPath", item.content.bytes});
  } else if (item.kind != Kind::changed) {
    note = keep_replaced(store, item);
    put(item.path, item.content);
  }
  show_to_git(item);
  forget(store, item, concern.now);
  return note;
}

std::string reject(const ReviewStore& store, const Concern& concern, const HostGit& git) {
  const ReviewItem& item = concern.item;
  std::string note = item.kind == Kind::changed ? put_back(store, concern, git) : "";
  show_to_git(item);
  forget(store, item, content_to_keep(item.path));
  if (item.kind == Kind::committed)
    return "git still has that version: unstage it, or drop the commit, before a checkout";
  const bool differs = item.kind == Kind::held && !item.work_tree.empty();
  return differs ? "git has the other version, so `git status` now shows this file" : note;
}

}  // namespace cordon
