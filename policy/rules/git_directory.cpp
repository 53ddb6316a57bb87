#include "policy/rules/git_directory.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_index.h"

namespace cordon {
namespace {

using enum GitEntry;
using Names = std::span<const std::string_view>;

// Trees of plain data: git's, then those of git-lfs and other common tools.
constexpr std::array kTrees{"objects",       "refs",    "logs",  "reftable",    "rr-cache",      "lost-found",
                            "NOTES_MERGE_*", "lfs",     "gitui", "filter-repo", "subtree-cache", "gk",
                            "cursor",        "claude*", "codex*"};
// Files of plain data, each of which may have a lock. The capitals are HEAD, MERGE_MSG and their like.
constexpr std::array kFiles{"[A-Z][A-Z]*",     "packed-refs*", "shallow*",  "description", "gc.pid",
                            "gc.log",          "locked",       "head-name", "addp-*",      "gitk.cache",
                            "opencode",        "lint-staged*", "*.txt",     "*.md",        "*.json",
                            "*.patch",         "*.diff",       "*.log",     "*.tmp",       "*.bundle",
                            ".*.sw?",          "*~",           "4913",      "sed??????",   ".watchman-cookie-*",
                            "rebased-patches", ".graphite*"};
constexpr std::array kIndexes{"index", "index.*", "sharedindex.*"};
constexpr std::array kStateDirectories{"rebase-merge", "rebase-apply", "sequencer"};
constexpr std::array kSequencerFiles{"git-rebase-todo", "strategy", "apply-opt", "todo", "opts"};
constexpr std::array kOtherDirectories{"hooks", "info", "branches", "modules", "worktrees"};

constexpr std::string_view kOnlyInside = ": ${CORDON_SANDBOX:?this command was written in a sandbox}; ";
constexpr std::array kStrategies{"ort", "recursive", "resolve", "octopus", "ours", "subtree"};
constexpr std::array kApplyOptions{
    "'--whitespace=*'", "'--ignore-whitespace'", "'--ignore-space-change'", "'-[Cp][0-9]*'",
    "'--reject'",       "'--exclude=*'",         "'--include=*'",           "'--directory=*'"};

std::string_view unlocked(std::string_view name) {
  return name.ends_with(".lock") ? name.substr(0, name.size() - 5) : name;
}

// A submodule's name may hold slashes. It ends before the first name that git keeps in a git directory.
bool ends_submodule_name(std::string_view name) {
  constexpr std::array kOwn{"*HEAD", "config",   "config.worktree", "commondir", "index",   "objects", "refs",
                            "logs",  "reftable", "rr-cache",        "lfs",       "remotes", "shallow"};
  return matches_any(kOwn, unlocked(name)) || matches_any(kStateDirectories, name) ||
         matches_any(kOtherDirectories, name);
}

// Nothing in a tree of data may pass for a git directory, which needs a HEAD, and objects or a commondir.
GitEntry classify_data(Names names, bool in_submodule) {
  const bool holds_heads = names[0] == "refs" || names[0] == "logs";
  for (const std::string_view name : names.subspan(1)) {
    if (holds_heads ? in_submodule && (name == "objects" || name == "commondir") : name == "HEAD") return unlisted;
  }
  // These would lend the repository another's objects.
  if (names[0] == "objects" && unlocked(names.back()).ends_with("alternates")) return unlisted;
  return names[0] == "objects" || names[0] == "lfs" ? object : data;
}

GitEntry classify_file(std::string_view name, bool in_worktree) {
  const bool locks = name.ends_with(".lock");
  if (name == "index.lock" || name.starts_with("sharedindex_") || name.starts_with("next-index-")) return lock;
  if (matches_any(kIndexes, name)) return locks ? lock : index;
  if (in_worktree && (name == "gitdir" || name == "commondir")) return name == "gitdir" ? data : commondir;
  if (unlocked(name) == "MERGE_RR") return locks ? lock : state;
  if (unlocked(name) == "config.worktree" || (unlocked(name) == "config" && !in_worktree)) return locks ? lock : config;
  if (matches_any(kFiles, unlocked(name))) return data;
  return wildcard_match("t??????", name) ? probe : unlisted;
}

GitEntry classify_entry(Names names, bool in_worktree, bool in_submodule) {
  const std::string_view first = names[0];
  if (in_worktree && (first == "objects" || first == "hooks" || first == "worktrees")) return unlisted;
  if (matches_any(kTrees, first)) return classify_data(names, in_submodule);
  const bool holds_state = matches_any(kStateDirectories, first);
  if (names.size() == 1)
    return holds_state || matches_any(kOtherDirectories, first) ? directory : classify_file(first, in_worktree);
  const std::string_view second = names[1];
  if (names.size() > 2 || second == "HEAD") return unlisted;
  if (first == "hooks") return second.ends_with(".sample") ? data : hook;
  if (holds_state && matches_any(kSequencerFiles, unlocked(second))) return second.ends_with(".lock") ? lock : state;
  if (holds_state) return second.starts_with("patch-merge-index") ? (second.ends_with(".lock") ? lock : index) : data;
  return first == "info" ? data : unlisted;
}

// Whether git would take the line for an `exec`, and where its command then starts.
std::size_t command_start(std::string_view line) {
  const std::size_t word = std::min(line.find_first_not_of(" \t"), line.size());
  const std::size_t length = line.substr(word).starts_with("exec") ? 4 : line.substr(word).starts_with('x') ? 1 : 0;
  return length == 0 ? 0 : std::min(line.find_first_not_of(" \t", word + length), line.size());
}

std::string guard_commands(std::string_view text) {
  std::string guarded;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    const std::size_t start = command_start(line);
    if (start == 0 || line.substr(start).starts_with(kOnlyInside)) {
      guarded += line;
    } else {
      guarded.append("exec ").append(kOnlyInside).append(line.substr(start));
    }
  }
  return guarded;
}

}  // namespace

GitPath classify_git_path(std::string_view root, std::string_view path) {
  std::vector<std::string_view> all;
  for (std::size_t start = root.size() + 1; start < path.size(); start += all.back().size() + 1)
    all.push_back(path.substr(start, path.find('/', start) - start));
  if (all.empty()) return {directory, root};
  const auto up_to = [&](std::string_view name) {
    return path.substr(0, static_cast<std::size_t>(name.data() - path.data()) - 1);
  };
  Names names = all;
  bool in_worktree = false;
  bool in_submodule = contains(root, "/modules/");
  while (names.size() > 1 && (names[0] == "modules" || (names[0] == "worktrees" && !in_worktree))) {
    if (names.size() == 2) return {directory, up_to(names[0])};
    in_worktree = names[0] == "worktrees";
    in_submodule = in_submodule || !in_worktree;
    names = names.subspan(2);
    while (!in_worktree && names.size() > 1 && !ends_submodule_name(names[0])) names = names.subspan(1);
    // It may yet be a part of the name.
    if (!in_worktree && !ends_submodule_name(names[0]) && classify_entry(names, false, true) == unlisted)
      return {directory, up_to(names[0])};
  }
  return {classify_entry(names, in_worktree, in_submodule), up_to(names[0])};
}

bool is_free(GitEntry entry) {
  return entry == directory || entry == data || entry == object || entry == probe;
}

std::string why_not_free(GitEntry entry) {
  if (entry == lock) return "only the run that made this lock may touch it; if it is stale, remove it outside";
  return entry == unlisted ? "git's layout has no such entry" : "git on the host obeys it, so each change is checked";
}

std::optional<std::string> harmless_state_file(std::string_view name, std::string_view text) {
  if (name.ends_with("todo")) return guard_commands(text);
  bool harmless = false;
  if (name == "strategy") {
    harmless = text.empty() || matches_any(kStrategies, trim(text));
  } else if (name == "MERGE_RR") {
    harmless = std::ranges::all_of(split(text, '\0'), [](const std::string& record) {
      return contains(record, "\t") && stays_in_work_tree(std::string_view(record).substr(record.find('\t') + 1));
    });
  } else if (name == "apply-opt") {
    harmless = std::ranges::all_of(split(trim(text), ' '), [](const std::string& word) {
      return matches_any(kApplyOptions, word) && std::ranges::count(word, '\'') == 2;
    });
  } else if (const auto options = parse_git_config(text)) {
    harmless = std::ranges::all_of(*options, [](const GitConfigEntry& entry) {
      return entry.name.starts_with("options.") &&
             (entry.name != "options.strategy" || matches_any(kStrategies, entry.value.value_or("")));
    });
  }
  return harmless ? std::optional<std::string>(text) : std::nullopt;
}

}  // namespace cordon
