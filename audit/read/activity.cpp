#include "audit/read/activity.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/path.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Fate = Activity::Fate;
using FoldKind = Activity::Fold::Kind;

constexpr std::array kMakingOperations{"create", "mkdir", "symlink", "link"};

// The first change to a path.
struct Change {
  bool existed = false;
  bool removed = false;
};

class Reader {
 public:
  explicit Reader(const RunSummary& run) : run_(run) {
    const Json policy = parse_object(run.policy_json);
    for (const Json& grant : member(policy, "grants")) {
      const std::string path = text_member(grant, "path");
      const std::string origin = text_member(grant, "origin");
      // What a profile opens for writing among the dot directories.
      if (text_member(grant, "access") != "read" && contains(path, "/.") && !is_within(run.workspace, path) &&
          (origin.starts_with("profile ") || origin.starts_with("group ")))
        state_.push_back(path);
    }
  }

  void add(const Json& event) {
    const std::string type = text_member(event, "type");
    if (type == "exec") add_exec(event);
    if (type == "change") add_change(event);
    if (type == "agent_hooks") is_agent_ = true;
    if (type != "settled") return;
    for (std::string& path : list_member(event, "gone")) gone_.insert(std::move(path));
    settled_ = event.contains("ignored");
    ignored_ = list_member(event, "ignored");
  }

  Activity finish() {
    for (const auto& [path, change] : changes_) place(path, change);
    for (auto* files : {&activity_.project_files, &activity_.other_files})
      std::ranges::stable_sort(*files, {}, &Activity::File::fate);
    for (auto& [kind, fold] : folds_) activity_.folds.push_back(std::move(fold));
    return std::move(activity_);
  }

 private:
  void add_exec(const Json& event) {
    if (std::exchange(awaits_first_exec_, false)) return;  // the run's own command
    const bool folded = flag_member(event, "folded");
    const bool is_direct = !is_agent_ && !folded && !event.contains("command");
    if ((event.contains("script") || is_direct) && activity_.commands.size() < Activity::kMostCommands) {
      activity_.commands.push_back({text_member(event, "time"),
                                    is_direct ? shell_line(list_member(event, "argv")) : text_member(event, "script"),
                                    text_member(event, "cwd"), flag_member(event, "truncated")});
      return;
    }
    const auto count = static_cast<std::uint64_t>(std::max<std::int64_t>(number_member(event, "count", 1), 0));
    activity_.programs.add(std::string(base_name(text_member(event, "path"))), count, false);
  }

  void add_change(const Json& event) {
    const std::string operation = text_member(event, "operation");
    const bool made = std::ranges::count(kMakingOperations, operation) > 0 || flag_member(event, "new");
    if (changes_.size() < Activity::kMostPaths) {
      changes_.try_emplace(text_member(event, "path"), Change{!made, operation == "remove"});
    } else {
      fold(FoldKind::unlisted);
    }
  }

  bool is_gone(std::string_view path, const Change& change) const {
    if (!settled_) return change.removed;
    for (; path.size() > 1; path = parent_path(path)) {
      if (gone_.contains(path)) return true;
    }
    return false;
  }

  std::optional<std::string> ignored_directory(const std::string& path) {
    for (std::size_t end = run_.workspace.size(); (end = path.find('/', end + 1)) != std::string::npos;) {
      const std::string directory = path.substr(run_.workspace.size() + 1, end - run_.workspace.size() - 1);
      const auto [known, is_new] = verdicts_.try_emplace(directory);
      if (is_new) known->second = ignores_directory(ignored_, directory);
      if (known->second) return directory;
    }
    return std::nullopt;
  }

  void fold(FoldKind kind, const std::string& where = "") {
    Activity::Fold& line = folds_.try_emplace(kind, Activity::Fold{kind}).first->second;
    ++line.count;
    if (!where.empty() && places_.insert(where).second) line.places.push_back(where);
  }

  void place(const std::string& path, const Change& change) {
    const bool in_project = is_within(path, run_.workspace);
    const auto state = std::ranges::find_if(state_, [&](const std::string& root) {
      return is_within(path, root) || path.starts_with(root + ".");  // a file's lock and temporary copies
    });
    if (!in_project && state != state_.end()) return fold(FoldKind::agent_state, *state);
    if (contains(path + "/", "/.git/")) return fold(FoldKind::git);
    if (const auto directory = in_project ? ignored_directory(path) : std::nullopt)
      return fold(FoldKind::ignored, *directory);
    const bool gone = is_gone(path, change);
    if (gone && !change.existed) return fold(FoldKind::transient);
    // What it holds speaks for a directory.
    const auto inner = changes_.lower_bound(path + "/");
    if (inner != changes_.end() && is_within(inner->first, path) && !(gone && !inner->second.existed)) return;
    (in_project ? activity_.project_files : activity_.other_files)
        .push_back({path, gone             ? Fate::deleted
                          : change.existed ? Fate::modified
                                           : Fate::added});
  }

  const RunSummary& run_;
  Activity activity_;
  bool is_agent_ = false;
  bool awaits_first_exec_ = true;
  bool settled_ = false;  // else the run is older, or has not ended, and only each path's first change is known
  Strings state_;
  Strings ignored_;
  std::map<std::string, bool> verdicts_;
  std::map<std::string, Change> changes_;
  std::set<std::string, std::less<>> gone_;
  std::map<FoldKind, Activity::Fold> folds_;
  std::set<std::string> places_;
};

}  // namespace

std::string_view fate_name(Fate fate) {
  constexpr std::array<std::string_view, 3> kNames{"deleted", "modified", "added"};
  return kNames.at(static_cast<std::size_t>(fate));
}

std::string_view fold_name(FoldKind kind) {
  constexpr std::array<std::string_view, 5> kNames{"agent-state", "git", "ignored", "transient", "unlisted"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool ignores_directory(const Strings& patterns, std::string_view directory) {
  const std::string whole(directory);
  const std::string name(base_name(directory));
  bool ignored = false;
  for (std::string_view pattern : patterns) {
    const bool negated = pattern.starts_with('!');
    if (negated) pattern.remove_prefix(1);
    if (pattern.ends_with("/**")) pattern.remove_suffix(3);
    if (pattern.ends_with('/')) pattern.remove_suffix(1);
    if (pattern.starts_with("**/") && !contains(pattern.substr(3), "/")) pattern.remove_prefix(3);
    const bool anchored = contains(pattern, "/");
    const std::string glob(pattern.substr(pattern.starts_with('/') ? 1 : 0));
    if (::fnmatch(glob.c_str(), (anchored ? whole : name).c_str(), FNM_PATHNAME) == 0) ignored = !negated;
  }
  return ignored;
}

Activity read_activity(const AuditStore& store, const RunSummary& run) {
  Reader reader(run);
  for_each_event(store, run.id, [&](std::string_view line) { reader.add(parse_object(line)); });
  return reader.finish();
}

}  // namespace cordon
