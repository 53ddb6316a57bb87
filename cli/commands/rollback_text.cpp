// How `cordon rollback` and `cordon undo` put changes into words.
#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "cli/commands/rollback.h"
#include "cli/output/output.h"
#include "policy/rules/git_environment.h"
#include "rollback/repository.h"
#include "rollback/saved_runs.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Directories = std::set<std::string, std::less<>>;

constexpr std::size_t kMostAskedIfIgnored = 2000;

// Only for wording, so a failure gives nothing. A sandbox has shaped the repository: git must start no other program.
std::string ask_git(const RollbackSubject& subject, const std::string& directory, const Strings& arguments) {
  const std::string& workspace = subject.record->info().workspace;
  const auto git = find_trusted_program("git", subject.host.get("PATH"),
                                        [&](const std::string& path) { return is_within(path, workspace); });
  if (!git) return "";
  Subprocess request{.argv = {*git, "-C", directory, "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-c",
                              "core.quotePath=false"},
                     .environment = git_config_variables(subject.host),
                     .timeout = std::chrono::seconds(10)};
  request.environment.insert({{"GIT_ALLOW_PROTOCOL", "none"}, {"GIT_OPTIONAL_LOCKS", "0"}});
  request.argv.insert(request.argv.end(), arguments.begin(), arguments.end());
  try {
    return run_subprocess(request).out;
  } catch (const Error&) {
    return "";
  }
}

Directories ignored_directories(const RollbackSubject& subject, const Overview& overview) {
  const std::string& workspace = subject.record->info().workspace;
  std::set<std::pair<std::ptrdiff_t, std::string_view>> by_depth;
  for (const Overview::Item& item : overview.items) {
    std::string_view up = item.folded > 0 || S_ISDIR(item.mode_before | item.mode_now) ? std::string_view(item.path)
                                                                                       : parent_path(item.path);
    while (up != workspace && is_within(up, workspace) && by_depth.emplace(std::ranges::count(up, '/'), up).second)
      up = parent_path(up);
  }
  Strings arguments{"check-ignore", "--no-index", "--"};
  for (const auto& [depth, directory] : by_depth) {
    const bool is_plain =
        directory.size() < 500 && canonical_path(directory) == directory && !directory.ends_with("/.git");
    if (is_plain) arguments.push_back("." + std::string(directory.substr(workspace.size())) + "/");
    if (arguments.size() == kMostAskedIfIgnored) break;
  }
  Directories ignored;
  for (const std::string& line : by_depth.empty() ? Strings{} : split(ask_git(subject, workspace, arguments), '\n')) {
    const std::string path = lexical_path(join_path(workspace, line));
    if (std::ranges::none_of(ignored, [&](const std::string& above) { return is_within(path, above); }))
      ignored.insert(path);
  }
  return ignored;
}

bool is_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && from_hex(text);
}

std::string short_ref(std::string_view value) {
  if (is_object_id(value)) return std::string(value.substr(0, 8));
  if (value.starts_with("ref: ")) value.remove_prefix(5);
  if (value.starts_with("refs/tags/")) return "tag " + clipped(value.substr(10), 100);
  for (const std::string_view prefix : {"refs/heads/", "refs/remotes/", "refs/"}) {
    if (value.starts_with(prefix)) return clipped(value.substr(prefix.size()), 100);
  }
  return clipped(value, 100);
}

std::string move_text(const RollbackSubject& subject, const std::string& git_dir, const Overview::RefMove& ref,
                      Telling telling) {
  const bool undoes = telling == Telling::to_undo;
  const std::string& from = undoes ? ref.now : ref.before;
  const std::string& to = undoes ? ref.before : ref.now;
  const std::string name = short_ref(ref.name);
  const std::string goes = name + (undoes ? " goes " : " went ");
  if (to.empty()) return name + (undoes ? " is removed" : " was removed");
  if (from.empty()) return name + (undoes ? " comes back at " : " was made at ") + short_ref(to);
  const bool are_commits = is_object_id(from) && is_object_id(to);
  const std::string counts =
      are_commits
          ? ask_git(subject, "/", {"--git-dir=" + git_dir, "rev-list", "--left-right", "--count", from + "..." + to})
          : "";
  const Strings sides = split(trim(counts), '\t');
  const auto commits = [&](std::size_t side) { return counted(parse_unsigned(sides[side]).value_or(0), "commit"); };
  if (sides.size() != 2) return goes + "from " + short_ref(from) + " to " + short_ref(to);
  if (sides[1] == "0") return goes + "back " + commits(0);
  return goes + (sides[0] == "0" ? "" : "back " + commits(0) + " and ") + "forward " + commits(1);
}

Strings repository_lines(const RollbackSubject& subject, const Overview::Repository& repository, Telling telling) {
  Strings lines;
  for (const Overview::RefMove& ref : repository.refs)
    lines.push_back(move_text(subject, repository.git_dir, ref, telling));
  if (repository.staged_differs && lines.empty())
    lines.emplace_back(telling == Telling::to_undo ? "what is staged goes back" : "what is staged changed");
  if (lines.empty()) lines.emplace_back("only its own files: no branch, tag or staged file");
  const std::string place = subject.name(parent_path(repository.git_dir));
  for (std::string& line : lines) {
    line = fmt::format("{:<9} {}{}{}", "git", place == "." ? "" : place + ": ", line,
                       repository.is_held ? " [repository used after the run]" : "");
  }
  return lines;
}

const char* type_of(const Change& change) {
  const mode_t mode = change.mode_before != 0 ? change.mode_before : change.mode_now;
  return S_ISDIR(mode) ? "directory" : S_ISREG(mode) ? "file" : S_ISLNK(mode) ? "symlink" : "special";
}

}  // namespace

std::string RollbackSubject::name(std::string_view path) const {
  const std::string& workspace = record->info().workspace;
  if (path == workspace) return ".";
  return is_within(path, workspace) && workspace != "/" ? printable(path.substr(workspace.size() + 1))
                                                        : host.display(path);
}

std::string item_text(const RollbackSubject& subject, const Overview::Item& item) {
  const char* slash = item.folded > 0 || S_ISDIR(item.mode_before) || S_ISDIR(item.mode_now) ? "/" : "";
  std::string text = fmt::format("{:<9} {}{}", name_of(item.kind), subject.name(item.path), slash);
  if (!item.location.empty() && item.location != item.path) text += " -> " + subject.name(item.location) + slash;
  const mode_t before = item.mode_before & 07777;
  const mode_t now = item.mode_now & 07777;
  if (item.folded > 0) {
    text += " (" + counted(item.folded, "change") + ")";
  } else if (S_ISLNK(item.mode_now)) {
    const auto target = read_link(item.location);
    text += target ? " (symlink to " + printable(*target) + ")" : " (symlink)";
  } else if (item.mode_before != 0 && item.mode_now != 0 && before != now) {
    text += fmt::format(" (mode {:o} -> {:o})", before, now);
  }
  return item.conflict ? text + " [changed by someone else too]" : text;
}

void fold_ignored(const RollbackSubject& subject, Overview& overview) {
  if (subject.paths.empty()) overview.fold(ignored_directories(subject, overview));
}

std::string overview_text(const RollbackSubject& subject, Overview overview, Telling telling, std::size_t most_items,
                          const std::string& indent) {
  fold_ignored(subject, overview);
  std::string text;
  const std::size_t shown = std::min(most_items, overview.items.size());
  for (std::size_t i = 0; i < shown; ++i) text += indent + item_text(subject, overview.items[i]) + "\n";
  if (const std::uint64_t more = overview.items.size() - shown + overview.unlisted; more > 0)
    text += fmt::format("{}and {} more\n", indent, more);
  for (const Overview::Repository& repository : overview.repositories) {
    for (const std::string& line : repository_lines(subject, repository, telling)) text += indent + line + "\n";
  }
  return text;
}

std::string count_text(const Changes& changes) {
  const auto in_git =
      std::ranges::count_if(changes, [](const Change& change) { return !git_dir_of(change.path).empty(); });
  return counted(changes.size(), "change") + (in_git == 0 ? "" : fmt::format(" ({} in .git)", in_git));
}

std::string turn_title(const Turn& turn, std::size_t number) {
  const std::string title = fmt::format("Turn {}, {} UTC", number, readable_time(turn.started));
  if (turn.kind == Turn::Kind::restore) {
    return fmt::format("{}: {}restore{} to before turn {}", title, turn.interrupted ? "interrupted " : "",
                       turn.of_chosen_paths ? " of chosen paths" : "", turn.back_to);
  }
  if (turn.kind == Turn::Kind::resumed) return title + ": after the restore";
  if (number == 0 && turn.label.empty()) return title + ": from the start of the run";
  return turn.label.empty() ? title : title + ": " + printable(turn.label);
}

std::string loss_text(const RollbackInfo& info) {
  return "a part of the journal of run " + info.id +
         " may be lost, as after a power cut: its last changes may not be listed, and cannot be undone";
}

void print_changes_json(const RollbackSubject& subject, const Json& head, bool with_diffs) {
  const auto text_of = [](const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); };
  std::string text = "[";
  if (!head.is_null()) {
    text = head.dump(2, ' ', true, Json::error_handler_t::replace);
    text.replace(text.size() - 2, 2, ",\n  \"changes\": [");
  }
  const char* separator = "\n    ";
  for (const Change& change : subject.changes) {
    Json each{{"change", name_of(change.kind)},
              {"type", type_of(change)},
              {"path", bytes_to_json(change.path)},
              {"current_path", change.location.empty() ? Json() : bytes_to_json(change.location)},
              {"changed_after_run", change.conflict}};
    if (with_diffs) {
      const Strings hunks = hunks_of(*subject.baseline, change);
      each["diff"] = bytes_to_json(join(hunks, "\n") + (hunks.empty() ? "" : "\n"));
    }
    text += std::exchange(separator, ",\n    ") + text_of(each);
    if (text.size() > 65536) print(std::exchange(text, ""));
  }
  print_line(text + (head.is_null() ? "]" : "]\n}"));
}

}  // namespace cordon
