#include "policy/review/concerns.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/review/hook_stubs.h"
#include "policy/rules/git_objects.h"
#include "policy/rules/host_runs.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Kind = ReviewItem::Kind;
using Holds = Content::Kind;

constexpr std::size_t kLargestClaudeState = std::size_t{64} << 20;
constexpr int kDeepestJson = 64;
constexpr std::size_t kMostNamedKeys = 3;
// Claude Code rewrites ~/.claude.json all the time. These keys, at its top or in a project, run or allow something.
constexpr std::array kClaudeKeys{"mcpServers",   "hooks", "enabledMcpjsonServers", "enableAllProjectMcpServers",
                                 "allowedTools", "env",   "apiKeyHelper",          "statusLine"};

bool is_claude_state(std::string_view path) {
  return path.ends_with("/.claude.json");
}

// Not an object if it cannot be read as one.
Json parse_object(const Content& content) {
  if (content.is(Holds::absent)) return Json::object();
  bool shallow = true;
  const Json::parser_callback_t check = [&](int depth, Json::parse_event_t, Json&) {
    return shallow = shallow && depth <= kDeepestJson;
  };
  Json parsed = content.is(Holds::file) ? Json::parse(content.bytes, check, false) : Json();
  return shallow ? parsed : Json();
}

// Calls `visit` with the top and with each project.
void each_scope(Json& state, const std::function<void(const Json::json_pointer&, Json&)>& visit) {
  visit(Json::json_pointer(), state);
  if (!state.contains("projects") || !state["projects"].is_object()) return;
  for (const auto& project : state["projects"].items()) {
    if (project.value().is_object()) visit(Json::json_pointer("/projects") / project.key(), project.value());
  }
}

Json& scope_in(Json& state, const Json::json_pointer& scope) {
  if (scope.empty()) return state;
  if (!state["projects"].is_object()) state["projects"] = Json::object();
  Json& project = state["projects"][scope.back()];
  return project.is_object() ? project : project = Json::object();
}

Content claude_keys(Content content) {
  Json state = parse_object(content);
  if (!state.is_object()) return content.bytes.size() > kLargestReviewedFile ? Content{Holds::unknown} : content;
  Json kept = Json::object();
  each_scope(state, [&](const Json::json_pointer& scope, Json& values) {
    for (const char* key : kClaudeKeys) {
      if (values.contains(key) && !values[key].empty() && values[key] != false)
        scope_in(kept, scope)[key] = values[key];
    }
  });
  // Sorted, since their order means nothing.
  return Content::file(nlohmann::json::parse(kept.dump()).dump(2) + "\n", 0600);
}

std::string text_of(const Content& content) {
  return content.is(Holds::symlink) ? "a symlink to " + content.bytes + "\n" : content.bytes;
}

std::string line_of(const GitConfigEntry& entry) {
  return printable(entry.name + (entry.value ? " = " + *entry.value : "")) + "\n";
}

bool names_identity(std::string_view name) {
  return name == "user.name" || name == "user.email";
}

bool runs_nothing(const GitConfigEntry& entry, const std::string& project) {
  const std::string url = entry.value.value_or("");
  return names_remote(entry) &&
         (is_network_url(url) || (url.starts_with('/') && is_within(canonical_path(url), project)));
}

void weigh_config(Concern& concern, const std::string& project) {
  const std::string& path = concern.item.path;
  const GitConfig before = weighty_entries(concern.item.content, path, project);
  const GitConfig after = weighty_entries(concern.now, path, project);
  std::map<std::string, std::pair<std::string, std::string>> by_name;
  for (const GitConfigEntry& entry : before) by_name[entry.name].first += line_of(entry);
  for (const GitConfigEntry& entry : after) by_name[entry.name].second += line_of(entry);
  std::erase_if(by_name, [](const auto& key) { return key.second.first == key.second.second; });
  Strings names;
  concern.before = concern.after = "";
  for (const auto& [name, lines] : by_name) {
    concern.before += lines.first;
    concern.after += lines.second;
    if (names.size() <= kMostNamedKeys) names.push_back(names.size() < kMostNamedKeys ? name : "more");
  }
  if (!concern.reason.empty() || names.empty()) return;
  concern.reason = "it changes " + join(names, ", ");
  // Without its remote, git takes a name such as origin for a directory. So a removal is never minor.
  const auto is_minor = [&](const auto& key) {
    return names_identity(key.first) || (key.second.first.empty() && path != project + "/.git/config");
  };
  concern.minor = std::ranges::all_of(by_name, is_minor) && std::ranges::all_of(after, [&](auto& entry) {
                    return !by_name.contains(entry.name) || names_identity(entry.name) || runs_nothing(entry, project);
                  });
}

// A ref or its log, or no file. No line of one can open a section, so it would set nothing even as a config.
bool is_ref_or_absent(const Content& content) {
  const auto starts_with_id = [](const std::string& line) { return is_object_id(line.substr(0, line.find(' '))); };
  return content.is(Holds::absent) ||
         (content.is(Holds::file) && std::ranges::all_of(split(content.bytes, '\n'), starts_with_id));
}

std::optional<Concern> weigh_changed(const ReviewItem& item, const std::string& project) {
  Concern concern{item, content_to_keep(item.path), item.reason};
  const Content& now = concern.now;
  // A protected file can be changed only to what the user had, so just its removal is of note.
  if (!item.work_tree.empty()) {
    concern.before = text_of(item.content);
    return now.is(Holds::absent) ? std::optional(concern) : std::nullopt;
  }
  if (now.is(Holds::file) && link_status_of(item.path).value_or(FileStatus{}).st_nlink > 1 &&
      !is_claude_state(item.path)) {
    concern.reason = "it can be changed unseen, by another name";
    concern.before = text_of(item.content);
    concern.after = text_of(now);
    return concern;
  }
  if (now.is(Holds::absent) || now.same_as(item.content) || (now.is(Holds::directory) && item.reason.empty()))
    return std::nullopt;
  // A branch such as fix/config only shares the name, and putting it back would lose its commits.
  if (item.reason.empty() && is_git_config_file(item.path) && contains(item.path, "/refs/") &&
      is_ref_or_absent(item.content) && is_ref_or_absent(now))
    return std::nullopt;
  concern.before = text_of(item.content);
  concern.after = text_of(now);
  if (is_git_config_file(item.path) && now.is(Holds::file) && parse_git_config(now.bytes)) {
    weigh_config(concern, project);
    return concern.reason.empty() ? std::nullopt : std::optional(concern);
  }
  if (!concern.reason.empty()) return concern;
  if (now.is(Holds::unknown)) {
    concern.reason = "it cannot be read, or is over 8 MiB";
  } else if (is_claude_state(item.path)) {
    concern.reason = "its servers, hooks or permissions changed";
  } else {
    concern.reason = contains(item.path, "/.git/") ? "git may run or obey it" : "the host may run or trust it";
  }
  return concern;
}

// The user accepts the hooks with the setting, so they are shown with it.
std::string hooks_in(const std::string& directory) {
  constexpr std::size_t kLargestShownHook = 16384;
  Strings names = list_directory(directory);
  std::ranges::sort(names);
  std::string text;
  for (const std::string& name : names) {
    const Content hook = read_content(join_path(directory, name), kLargestShownHook);
    text += "--- " + name + (hook.is(Holds::file) || hook.is(Holds::symlink) ? "\n" + text_of(hook) : ", not shown");
    if (!text.ends_with('\n')) text += '\n';
    if (text.size() > kLargestReviewedFile) return text + "--- and more\n";
  }
  return text;
}

std::size_t rank_of(const Concern& concern) {
  if (concern.minor) return SIZE_MAX;
  if (concern.item.kind != Kind::changed) return static_cast<std::size_t>(concern.item.kind);
  const auto kind = host_run_kind(concern.item.path);
  return kind ? *kind + 5 : 0;
}

}  // namespace

bool is_git_config_file(std::string_view path) {
  const std::string_view name = base_name(path);
  return (name == "config" || name == "config.worktree") && (path.ends_with("/.git/config") || !host_run_kind(path));
}

Content content_to_keep(const std::string& path) {
  return is_claude_state(path) ? claude_keys(read_content(path, kLargestClaudeState)) : read_content(path);
}

bool is_fit_work_tree(const std::string& path, const std::string& value, const std::string& project) {
  const CanonicalPath traced = trace_path(join_path(parent_path(path), value));
  return traced.links.empty() && is_within(traced.path, project) &&
         !contains(traced.path.substr(project.size()) + "/", "/.git/");
}

GitConfig weighty_entries(const Content& config, const std::string& path, const std::string& project) {
  GitConfig entries = parse_git_config(config.is(Holds::file) ? config.bytes : "").value_or(GitConfig{});
  std::set<std::string> sensitive;
  for (const GitConfigEntry& entry : keep_sensitive(entries, [](const std::string&) { return true; }))
    sensitive.insert(line_of(entry));
  std::erase_if(entries, [&](const GitConfigEntry& entry) {
    if (names_remote(entry) || names_identity(entry.name)) return false;
    if (entry.name == "core.worktree") return is_fit_work_tree(path, entry.value.value_or(""), project);
    constexpr std::array kFormats{"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig"};
    return !sensitive.contains(line_of(entry)) || is_set_at_creation(entry) || matches_any(kFormats, entry.name);
  });
  return entries;
}

std::optional<Content> with_kept_keys(const std::string& path, const Content& kept) {
  Content now = is_claude_state(path) ? read_content(path, kLargestClaudeState) : Content{};
  Json state = parse_object(now);
  Json earlier = parse_object(kept);
  if (!now.is(Holds::file) || !state.is_object() || !earlier.is_object()) return std::nullopt;
  each_scope(state, [](const Json::json_pointer&, Json& values) {
    for (const char* key : kClaudeKeys) {
      if (values.contains(key) && !values[key].empty() && values[key] != false) values.erase(key);
    }
  });
  each_scope(earlier, [&](const Json::json_pointer& scope, Json& values) {
    for (const char* key : kClaudeKeys) {
      if (values.contains(key)) scope_in(state, scope)[key] = values[key];
    }
  });
  now.bytes = state.dump(2);
  return now;
}

std::optional<Concern> weigh(const ReviewItem& item, const std::string& project) {
  if (item.kind == Kind::changed) return weigh_changed(item, project);
  Concern concern{item, read_content(item.path), item.reason};
  if (item.kind == Kind::hooks_path) {
    const auto set = find_git_value(parse_git_config(concern.now.bytes).value_or(GitConfig{}), "core.hookspath");
    if (set == item.content.bytes || concern.now.is(Holds::absent)) return std::nullopt;
    concern.before = set ? line_of({"core.hooksPath", set}) : "";
    concern.after =
        line_of({"core.hooksPath", item.content.bytes}) + hooks_in(join_path(item.work_tree, item.content.bytes));
    return concern;
  }
  if (is_hook_stub(concern.now)) concern.now = {};
  // What git has been told to look past stays listed, so that deciding on it undoes that.
  if (concern.now.same_as(item.content) && item.staged.empty()) return std::nullopt;
  concern.before = text_of(concern.now);
  concern.after = text_of(item.content);
  return concern;
}

void sort_concerns(std::vector<Concern>& concerns) {
  const auto by_depth = [](const Concern& concern) {
    return std::pair(std::ranges::count(concern.item.path, '/'), std::string_view(concern.item.path));
  };
  std::ranges::sort(concerns, {}, by_depth);
  std::map<std::size_t, std::size_t> seen;
  std::multimap<std::pair<std::size_t, std::size_t>, Concern> ordered;
  for (Concern& concern : concerns) {
    const std::size_t rank = rank_of(concern);
    ordered.emplace(std::pair(concern.minor ? SIZE_MAX : seen[rank]++, rank), std::move(concern));
  }
  concerns.clear();
  for (auto& [place, concern] : ordered) concerns.push_back(std::move(concern));
}

GitConfig accepted_git_config(const std::string& state_dir, const std::string& config_path) {
  GitConfig accepted =
      parse_git_config(try_read_file(config_path, kLargestGitConfig).value_or("")).value_or(GitConfig{});
  bool is_first = true;
  for (const ReviewStore& store : ReviewStore::above(state_dir, config_path)) {
    const auto item = store.find(Kind::changed, config_path);
    if (!item) continue;
    const GitConfig earlier = parse_git_config(item->content.bytes).value_or(GitConfig{});
    if (std::exchange(is_first, false)) accepted = earlier;
    std::erase_if(accepted, [&](const GitConfigEntry& entry) { return std::ranges::count(earlier, entry) == 0; });
  }
  return accepted;
}

}  // namespace cordon
