#include "policy/review/trail.h"

#include <sys/file.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/review/concerns.h"
#include "policy/rules/host_runs.h"

namespace cordon {
namespace {

using Kind = ReviewItem::Kind;

// Past any of these, the search walks the whole project instead.
constexpr std::size_t kMostDirectories = 50000;
constexpr std::size_t kMostNewOfAKind = 500;
constexpr std::size_t kLargestTrail = std::size_t{512} << 20;
constexpr std::uint64_t kSecond = 1000000000;

// A trail is a list of records, each a letter, a text and a NUL.
constexpr char kSince = 's';
constexpr char kTree = 'w';
constexpr char kGuarded = 'g';
constexpr char kWorkTree = 'o';
constexpr char kHookDir = 'h';
constexpr char kArrived = 'a';
constexpr char kTips = 't';

std::string trail_path(const ReviewStore& store, const std::string& run) {
  return store.directory() + "/trails/" + run;
}

bool is_held_by_run(int fd) {
  return ::flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

void add_run(const ReviewStore& store, const std::string& run, ReviewItem item) {
  if (auto known = store.find(Kind::changed, item.path)) {
    item.content = std::move(known->content);
    item.runs = std::move(known->runs);
    if (item.reason.empty()) item.reason = std::move(known->reason);
  }
  std::erase(item.runs, run);
  item.runs.push_back(run);
  store.save(item);
}

}  // namespace

std::vector<SavedTrail> saved_trails(const ReviewStore& store) {
  std::vector<SavedTrail> trails;
  for (const std::string& run : list_directory(store.directory() + "/trails")) {
    const Fd file = run.starts_with('.') ? Fd() : open_path(trail_path(store, run), O_RDONLY);
    if (!file) continue;
    SavedTrail trail{run, is_held_by_run(file.get())};
    // It may have ended in good order just now.
    if (!exists(trail_path(store, run))) continue;
    for (const std::string& record : split(read_all(file.get(), kLargestTrail).value_or(""), '\0')) {
      const std::string text = record.substr(1);
      if (const std::uint64_t time = parse_unsigned(text).value_or(0); record[0] == kSince)
        trail.plan.since = {static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond)};
      if (record[0] == kTree) trail.plan.trees.insert(text);
      if (record[0] == kGuarded) trail.plan.guarded.push_back(text);
      if (record[0] == kWorkTree) trail.plan.work_tree = text;
      if (record[0] == kHookDir) trail.plan.hook_dirs.push_back(text);
      if (record[0] == kArrived) trail.plan.arrived.insert(text);
      if (const Strings tips = split(text, ' '); record[0] == kTips) trail.tips.emplace(tips.begin(), tips.end());
    }
    trails.push_back(std::move(trail));
  }
  return trails;
}

bool is_live(const ReviewStore& store, const std::string& run) {
  const Fd file = open_path(trail_path(store, run), O_RDONLY);
  return file && is_held_by_run(file.get());
}

void remove_trail(const ReviewStore& store, const std::string& run) {
  ::unlink(trail_path(store, run).c_str());
}

void save_finds(const ReviewStore& store, const std::string& run, const SearchPlan& plan) {
  for (const auto& [path, reason] : search_project(plan)) {
    const Fd lock = store.lock();
    add_run(store, run, {.path = path, .content = {Content::Kind::unknown}, .reason = reason});
  }
}

void settle_changed(const ReviewStore& store, ReviewItem item, const Content& now) {
  std::erase_if(item.runs, [&](const std::string& run) { return !is_live(store, run); });
  if (item.runs.empty()) return store.erase(Kind::changed, item.path);
  item.content = now;
  item.reason.clear();
  store.save(item);
}

RunTrail::RunTrail(ReviewStore store, std::string run, Strings trees, SearchPlan plan)
    : store_(std::move(store)), run_(std::move(run)), trees_(trees.begin(), trees.end()), plan_(std::move(plan)) {
  ::clock_gettime(CLOCK_REALTIME_COARSE, &plan_.since);  // the clock of file times
}

void RunTrail::append(char letter, const std::string& text) {
  if (!unsaved_ && !write_all(file_.get(), letter + text + '\0'))
    throw_errno("file-not-written", "write " + trail_path(store_, run_));
}

void RunTrail::begin() {
  if (file_ || unsaved_) return;
  // It is locked before it has its name.
  const std::string unnamed = store_.make("trails") + "/." + run_;
  Fd file = open_path(unnamed, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (!file || ::flock(file.get(), LOCK_EX) != 0 || ::rename(unnamed.c_str(), trail_path(store_, run_).c_str()) != 0)
    throw_errno("file-not-written", "write " + unnamed);
  file_ = std::move(file);
  append(kSince, std::to_string(static_cast<std::uint64_t>(plan_.since.tv_sec) * kSecond +
                                static_cast<std::uint64_t>(plan_.since.tv_nsec)));
  for (const std::string& tree : trees_) append(kTree, tree);
  for (const std::string& git_dir : plan_.guarded) append(kGuarded, git_dir);
  append(kWorkTree, plan_.work_tree);
  for (const std::string& hooks : plan_.hook_dirs) append(kHookDir, hooks);
}

bool RunTrail::is_searched(const std::string& path) const {
  return std::ranges::any_of(trees_, [&](const std::string& tree) { return is_within(path, tree); });
}

bool RunTrail::is_watched(const std::string& path) {
  return host_run_kind(path) || (is_git_config_file(path) && contains(path, ".git/"));
}

void RunTrail::before_change(const std::string& path) {
  if (!is_watched(path)) return;
  const std::lock_guard lock(mutex_);
  // Agents keep repositories of their own among their state.
  if (kept_.contains(path) || (contains(path, ".git/") && !is_searched(path))) return;
  begin();
  const Content content = content_to_keep(path);
  if (!exists(path) && ++kept_by_kind_[host_run_kind(path).value_or(0)] > kMostNewOfAKind &&
      !is_git_config_file(path)) {
    return add_arrived(std::string(parent_path(path)));
  }
  // A changed remote must be on record, or a later run would give it credentials.
  if (unsaved_ && !is_git_config_file(path)) {
    if (unsaved_->size() < kMostDirectories)
      unsaved_->try_emplace(path, ReviewItem{.path = path, .content = content, .runs = {run_}});
    return;
  }
  const Fd store_lock = store_.lock();
  add_run(store_, run_, {.path = path, .content = content});
  if (kept_.size() < kMostDirectories) kept_.insert(path);
}

void RunTrail::add_arrived(const std::string& tree) {
  if (plan_.arrived.size() < kMostDirectories) {
    if (plan_.arrived.insert(tree).second) append(kArrived, tree);
    return;
  }
  for (const std::string& whole : is_searched(tree) ? trees_ : std::set{std::string(parent_path(tree))}) {
    if (plan_.arrived.insert(whole).second) append(kArrived, whole);
  }
}

void RunTrail::before_directory_move(const std::string& from, const std::string& to) {
  // It may come back changed.
  for (const std::string& file : host_run_kind(from) ? host_run_files_in(from) : Strings{}) before_change(file);
  if (base_name(to) == ".git") before_change(to + "/config");
  const std::lock_guard lock(mutex_);
  if (!is_searched(to) && !host_run_kind(to)) return;
  begin();
  add_arrived(to);
  if (base_name(to) == "objects" && exists(std::string(parent_path(to)) + "/HEAD"))
    add_arrived(std::string(parent_path(to)));
}

void RunTrail::changed(const std::string& path, bool is_new) {
  const std::string_view name = base_name(path);
  std::string directory(parent_path(path));
  const std::lock_guard lock(mutex_);
  if (!is_searched(path)) return;
  begin();
  const bool may_complete = is_new && (name == "HEAD" || name == "objects" || name == "commondir");
  if (may_complete && exists(directory + "/HEAD") &&
      (exists(directory + "/objects") || exists(directory + "/commondir")))
    add_arrived(directory);
  if (plan_.changed.size() < kMostDirectories) {
    plan_.changed.insert(std::move(directory));
  } else if (plan_.trees.size() != trees_.size()) {
    plan_.trees = trees_;
  }
}

void RunTrail::start() {
  const std::lock_guard lock(mutex_);
  begin();
}

void RunTrail::add_tree(const std::string& tree) {
  const std::lock_guard lock(mutex_);
  if (trees_.insert(tree).second && file_) append(kTree, tree);
}

void RunTrail::keep_tips(const Tips& tips) {
  const std::lock_guard lock(mutex_);
  begin();
  append(kTips, join({tips.begin(), tips.end()}, " "));
}

bool RunTrail::search() {
  const std::lock_guard lock(mutex_);
  if (unsaved_) {
    for (const auto& [path, reason] : search_project(plan_))
      unsaved_->try_emplace(
          path, ReviewItem{.path = path, .content = {Content::Kind::unknown}, .reason = reason, .runs = {run_}});
  }
  if (!file_) return false;
  save_finds(store_, run_, plan_);
  return true;
}

std::vector<ReviewItem> RunTrail::unsaved() const {
  std::vector<ReviewItem> items;
  if (!unsaved_) return items;
  for (const auto& [path, item] : *unsaved_) items.push_back(item);
  return items;
}

void RunTrail::end() {
  const std::lock_guard lock(mutex_);
  if (file_) remove_trail(store_, run_);
  file_.reset();
}

}  // namespace cordon
