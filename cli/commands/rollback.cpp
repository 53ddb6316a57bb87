// `cordon rollback`.
#include <termios.h>

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/read/summary.h"
#include "base/file.h"
#include "base/host_env.h"
#include "base/path.h"
#include "cli/flags/run_choice.h"
#include "cli/output/output.h"
#include "rollback/restore.h"
#include "rollback/saved_runs.h"
#include "tiers/worktree.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Change::Kind;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostAskedAbout = 20;

struct Options {
  Strings words;  // the id, unless --last is given, and then paths
  bool last = false;
  Retention retention;
  bool dry_run = false;
  bool yes = false;
  bool force = false;
  bool json = false;
};

// One run's record, and the changes that the command line picks from it.
struct Subject {
  HostEnv host;
  RollbackRecord record;
  Strings paths;
  std::vector<Change> changes;

  std::string name(const std::string& path) const {
    const std::string& workspace = record.info().workspace;
    if (path == workspace) return ".";
    return is_within(path, workspace) && workspace != "/" ? printable(path.substr(workspace.size() + 1))
                                                          : host.display(path);
  }
};

std::string find_saved_run(const HostEnv& host, std::optional<std::string> wanted) {
  if (wanted) wanted = find_labelled_run(AuditStore(host.state_dir()), *wanted).value_or(*wanted);
  return choose_run(rollback_ids(host.state_dir()), wanted, "cordon rollback list");
}

Subject open_subject(const Options& options, bool must_be_named) {
  const HostEnv host = HostEnv::capture();
  RunChoice choice{.last = options.last};
  if (!options.last && !options.words.empty()) choice.id = options.words.front();
  const std::string id = find_saved_run(host, choice.wanted(must_be_named));
  Subject subject{host, open_rollback(host.state_dir(), id), {}, {}};
  const std::vector<Change> changes = find_changes(subject.record);
  subject.paths =
      chosen_paths(subject.record, changes, {options.words.begin() + (choice.id ? 1 : 0), options.words.end()}, host);
  subject.changes = select_changes(changes, subject.paths);
  return subject;
}

std::string state_of(const RollbackInfo& info) {
  if (info.running) return "running";
  if (info.restored) return "restored";
  return info.killed || !info.change_count ? "interrupted" : "finished";
}

Json info_json(const RollbackInfo& info) {
  Json json{{"id", info.id},
            {"state", state_of(info)},
            {"started", info.started},
            {"argv", Json::array()},
            {"workspace", bytes_to_json(info.workspace)},
            {"change_count", info.change_count ? Json(*info.change_count) : Json()}};
  for (const std::string& argument : info.argv) json["argv"].push_back(bytes_to_json(argument));
  return json;
}

const char* type_of(const Change& change) {
  const FileState& state = change.before.exists() ? change.before : change.now;
  return state.is_directory() ? "directory" : state.is_file() ? "file" : S_ISLNK(state.mode) ? "symlink" : "special";
}

Json changes_json(const std::vector<Change>& changes) {
  Json list = Json::array();
  for (const Change& change : changes) {
    list.push_back({{"change", name_of(change.kind)},
                    {"type", type_of(change)},
                    {"path", bytes_to_json(change.path)},
                    {"current_path", change.location.empty() ? Json() : bytes_to_json(change.location)},
                    {"changed_after_run", change.conflict}});
  }
  return list;
}

std::string describe(const Subject& subject, const Change& change) {
  const char* slash = change.before.is_directory() || change.now.is_directory() ? "/" : "";
  std::string text = fmt::format("{:<9} {}{}", name_of(change.kind), subject.name(change.path), slash);
  if (!change.location.empty() && change.location != change.path)
    text += " -> " + subject.name(change.location) + slash;
  const mode_t before = change.before.mode & 07777;
  const mode_t now = change.now.mode & 07777;
  if (S_ISLNK(change.now.mode)) {
    text += " (symlink to " + printable(change.now.target) + ")";
  } else if (change.before.exists() && change.now.exists() && before != now) {
    text += fmt::format(" (mode {:o} -> {:o})", before, now);
  }
  if (!change.conflict) return text;
  return text + (change.held_repository.empty() ? " [changed after the run]" : " [repository used after the run]");
}

std::string listing(const Subject& subject, std::size_t most = SIZE_MAX) {
  std::string text;
  for (std::size_t i = 0; i < std::min(most, subject.changes.size()); ++i) {
    text += "  " + describe(subject, subject.changes[i]) + "\n";
  }
  return subject.changes.size() > most ? text + fmt::format("  and {} more\n", subject.changes.size() - most) : text;
}

int list(const Options& options) {
  const HostEnv host = HostEnv::capture();
  Json runs = Json::array();
  std::vector<Strings> rows{{"ID", "STARTED (UTC)", "STATE", "CHANGES", "WORKSPACE", "COMMAND"}};
  for (const std::string& id : rollback_ids(host.state_dir())) {
    const RollbackInfo info = RollbackInfo::peek(host.state_dir(), id);
    runs.push_back(info_json(info));
    rows.push_back({id, readable_time(info.started), state_of(info),
                    info.change_count ? std::to_string(*info.change_count) : "?", host.display(info.workspace),
                    clipped(shell_line(info.argv), 50)});
  }
  if (options.json) {
    print_json(runs);
  } else if (runs.empty()) {
    print_line("no runs; `cordon run --rollback` saves one");
  } else {
    print_table(rows);
  }
  return 0;
}

int show(const Options& options) {
  const Subject subject = open_subject(options, false);
  const RollbackInfo& info = subject.record.info();
  if (options.json) {
    Json json = info_json(info);
    json["changes"] = changes_json(subject.changes);
    print_json(json);
    return 0;
  }
  print_table({{"Run", info.id + ", " + state_of(info)},
               {"Command", clipped(shell_line(info.argv), 200)},
               {"Workspace", subject.host.display(info.workspace)}});
  print_line(subject.changes.empty()
                 ? "\nNothing differs from the start of the run."
                 : "\n" + counted(subject.changes.size(), "change") + " since the start of the run:");
  print(listing(subject));
  return 0;
}

std::string diff_line(std::string_view line) {
  std::string text;
  for (std::size_t tab = 0; (tab = line.find('\t')) != std::string_view::npos; line.remove_prefix(tab + 1)) {
    text += printable(line.substr(0, tab)) + "\t";
  }
  text += printable(line);
  if (!text.starts_with('+') && !text.starts_with('-')) return text + "\n";
  return styled(text, text.starts_with('+') ? Style::green : Style::red, STDOUT_FILENO) + "\n";
}

int diff(const Options& options) {
  const Subject subject = open_subject(options, false);
  Json json = options.json ? changes_json(subject.changes) : Json();
  for (std::size_t i = 0; i < subject.changes.size(); ++i) {
    const Change& change = subject.changes[i];
    const Strings hunks = hunks_of(subject.record, change);
    if (options.json) {
      json[i]["diff"] = bytes_to_json(join(hunks, "\n") + (hunks.empty() ? "" : "\n"));
      continue;
    }
    std::string text = styled(describe(subject, change), Style::bold, STDOUT_FILENO) + "\n";
    if (!hunks.empty() && hunks.front().starts_with("@@")) {
      text += fmt::format("--- {}\n+++ {}\n", change.before.exists() ? "a/" + subject.name(change.path) : "/dev/null",
                          change.now.exists() ? "b/" + subject.name(change.location) : "/dev/null");
    }
    for (const std::string& line : hunks) text += diff_line(line);
    print(text);
  }
  if (options.json) print_json(json);
  return 0;
}

bool can_ask() {
  return ::isatty(STDIN_FILENO) == 1 && ::isatty(STDERR_FILENO) == 1 && ::tcgetpgrp(STDIN_FILENO) == ::getpgrp();
}

bool confirm(const Subject& subject) {
  ::tcflush(STDIN_FILENO, TCIFLUSH);  // what was typed ahead is no answer
  print_stderr(
      fmt::format("{}Undo {}? [y/N] ", listing(subject, kMostAskedAbout), counted(subject.changes.size(), "change")));
  std::string answer;
  for (char c = 0; answer.size() < 100 && ::read(STDIN_FILENO, &c, 1) == 1 && c != '\n' && c != '\r' && c != '\x03';)
    answer += c;
  answer = to_lower(trim(answer));
  return answer == "y" || answer == "yes";
}

RestoreResult restore_with_progress(Subject& subject, bool force) {
  const bool on_terminal = ::isatty(STDERR_FILENO) == 1;
  auto due = Clock::now() + std::chrono::seconds(1);
  bool shown = false;
  const auto on_progress = [&](std::size_t done, std::size_t total) {
    if (Clock::now() < due) return;
    due = Clock::now() + std::chrono::milliseconds(on_terminal ? 100 : 2000);
    shown = true;
    print_stderr(fmt::format("cordon: restoring, {} of {}{}", done, total, on_terminal ? "\r" : "\n"));
  };
  RestoreResult result = restore(subject.record, subject.changes, {subject.paths, force, on_progress});
  if (shown && on_terminal) print_stderr("\x1b[K");
  return result;
}

std::string outcome(const Subject& subject, const RestoreResult& result) {
  for (const auto& problem : result.problems) print_warning(subject.name(problem.path) + ": " + problem.cause);
  if (result.problems.empty())
    return subject.changes.empty() ? "nothing to undo\n" : "undid " + counted(subject.changes.size(), "change") + "\n";
  const bool forceable = std::ranges::any_of(result.problems, &RestoreResult::Problem::conflict);
  return fmt::format("undid {} of {}{}\n", result.restored, counted(subject.changes.size(), "change"),
                     forceable ? "; --force also overwrites what changed after the run" : "");
}

int restore_command(const Options& options) {
  Subject subject = open_subject(options, true);
  const std::string& id = subject.record.info().id;
  if (subject.record.info().running && !options.dry_run) {
    throw Error("run-is-live", "run " + id + " has not ended, or is being restored", "wait for it, or stop it", 1);
  }
  const RollbackInfo& info = subject.record.info();
  if (!options.force) require_workspace(info, subject.changes);
  if (options.last && !is_within(info.workspace, worktrees_dir(subject.host))) require_latest_here(info, subject.host);
  if (!options.json && !subject.changes.empty())
    print_stderr(fmt::format("cordon: run {} in {}\n", id, subject.host.display(subject.record.info().workspace)));
  if (!options.dry_run && !options.yes && !subject.changes.empty()) {
    if (!can_ask())
      throw Error("needs-confirmation", "there is no terminal to ask on", "pass --yes; --dry-run shows the plan");
    if (!confirm(subject)) return 1;
  }
  const RestoreResult result = options.dry_run ? RestoreResult{} : restore_with_progress(subject, options.force);
  if (options.json) {
    Json problems = Json::array();
    for (const auto& problem : result.problems) {
      problems.push_back(
          {{"path", bytes_to_json(problem.path)}, {"cause", problem.cause}, {"changed_after_run", problem.conflict}});
    }
    print_json({{"id", id},
                {"dry_run", options.dry_run},
                {"changes", changes_json(subject.changes)},
                {"restored", result.restored},
                {"problems", problems}});
  } else if (options.dry_run) {
    const auto kept =
        options.force ? 0 : static_cast<std::size_t>(std::ranges::count_if(subject.changes, &Change::conflict));
    print_line(listing(subject) + "would undo " + counted(subject.changes.size() - kept, "change") +
               (kept == 0 ? "" : fmt::format(", and leave {} without --force", kept)));
  } else {
    print(outcome(subject, result));
  }
  return result.problems.empty() ? 0 : 1;
}

int verify(const Options& options) {
  const HostEnv host = HostEnv::capture();
  if (options.words.size() > 1) throw Error("usage", "verify takes one id", "see `cordon rollback verify --help`");
  const RunChoice choice{options.words.empty() ? std::nullopt : std::optional(options.words.front()), options.last};
  const std::string id = find_saved_run(host, choice.wanted());
  const ContentCheck check = check_contents(RollbackRecord::load(host.state_dir(), id));
  Json damaged = Json::array();
  for (const std::string& path : check.damaged) {
    damaged.push_back(bytes_to_json(path));
    if (!options.json) print_line("damaged: the saved content of " + host.display(path));
  }
  if (options.json)
    print_json({{"id", id}, {"ok", damaged.empty()}, {"sound_contents", check.sound}, {"damaged", damaged}});
  if (!options.json && damaged.empty())
    print_line(fmt::format("run {}: intact: {}", id, counted(check.sound, "saved content")));
  return damaged.empty() ? 0 : 1;
}

int clean_up(const Options& options) {
  const std::string state = HostEnv::capture().state_dir();
  Strings ids = options.retention.expired(rollback_ids(state));
  std::erase_if(ids, [&](const std::string& id) { return RollbackInfo::peek(state, id).running; });
  if (!options.dry_run) remove_saved_runs(state, ids);
  if (options.json) {
    print_json({{"dry_run", options.dry_run}, {"removed", ids}});
    return 0;
  }
  if (options.dry_run && !ids.empty()) print_line(join(ids, "\n"));
  print_line((options.dry_run ? "would remove " : "removed ") + counted(ids.size(), "run"));
  return 0;
}

int with_errors(const std::function<int()>& action) {
  try {
    return action();
  } catch (const SystemFailure& failure) {
    errno = failure.error;
    throw_errno("rollback-failed", "read the changed files, or write the run's journal");
  }
}

void define(Command& rollback) {
  auto& options = rollback.make_state<Options>();
  rollback.examples = {"cordon run --rollback -- claude", "cordon rollback diff --last",
                       "cordon rollback restore --last"};
  const auto add = [&](const char* name, const char* summary, int (*action)(const Options&)) -> Command& {
    Command& command = rollback.subcommand(name, summary);
    command.action = [&options, action] { return with_errors([&] { return action(options); }); };
    command.flag("--json", options.json, "Print JSON");
    return command;
  };
  const auto takes_run = [&](Command& command, bool with_paths = true) {
    command.positionals("ID", options.words,
                        with_paths ? "A run's id (unless --last is given), then the paths to choose" : "A run's id");
    command.flag("--last", options.last, "The latest run with --rollback");
  };
  add("list", "List the runs that can be undone", list);
  takes_run(add("show", "List what differs from the start of a run", show));
  takes_run(add("diff", "Show those differences line by line", diff));

  Command& restoring = add("restore", "Undo a run's changes, or those to chosen paths", restore_command);
  takes_run(restoring);
  restoring.flag("--dry-run", options.dry_run, "Only list what would be undone");
  restoring.flag("-y,--yes", options.yes, "Do not ask");
  restoring.flag("--force", options.force, "Also overwrite or remove what changed after the run");
  restoring.examples = {"cordon rollback restore --last", "cordon rollback restore --last --yes src/main.c docs"};

  takes_run(add("verify", "Check a run's journal and saved contents", verify), false);

  Command& cleanup = add("cleanup", "Remove what old runs have saved", clean_up);
  options.retention.define(cleanup);
  cleanup.flag("--dry-run", options.dry_run, "Only list what would be removed");
}

const Subcommand kRollback{"rollback", "See and undo what a run with --rollback changed", define, HelpGroup::after};

}  // namespace

}  // namespace cordon
