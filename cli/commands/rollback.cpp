// `cordon rollback`: the command itself, and those of its verbs that change no file of the user's.
#include "cli/commands/rollback.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/read/summary.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/output/output.h"
#include "policy/profile/profile.h"
#include "rollback/budget.h"
#include "rollback/repository.h"
#include "rollback/restore.h"
#include "rollback/saved_runs.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Options = RollbackOptions;
using Span = RollbackSubject::Span;

constexpr std::size_t kMostShownOfATurn = 10;

std::string status_of_run(const RollbackInfo& info) {
  if (info.running) return "running";
  if (info.lost) return "lost";
  if (info.restored) return "restored";
  return info.killed || info.ended.empty() ? "interrupted" : "finished";
}

Json info_json(const RollbackInfo& info) {
  Json json{{"id", info.id},
            {"state", status_of_run(info)},
            {"started", info.started},
            {"argv", Json::array()},
            {"workspace", bytes_to_json(info.workspace)},
            {"change_count", info.change_count ? Json(*info.change_count) : Json()}};
  for (const std::string& argument : info.argv) json["argv"].push_back(bytes_to_json(argument));
  return json;
}

int list(const Options& options) {
  const HostEnv host = HostEnv::capture();
  Json runs = Json::array();
  std::vector<Strings> rows{{"ID", "STARTED (UTC)", "STATE", "CHANGES", "WORKSPACE", "COMMAND"}};
  for (const std::string& id : rollback_ids(host.state_dir())) {
    const RollbackInfo info = RollbackInfo::peek(host.state_dir(), id);
    runs.push_back(info_json(info));
    rows.push_back({id, readable_time(info.started), status_of_run(info),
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

Overview overview_of(const RollbackRecord& record, std::size_t turn) {
  return record.turns()[turn].kind == Turn::Kind::restore ? Overview{} : Overview::of_turn(record, turn);
}

Json turns_json(const RollbackRecord& record) {
  Json list = Json::array();
  for (std::size_t number = 0; number < record.turns().size(); ++number) {
    const Turn& turn = record.turns()[number];
    Json each{{"turn", number},
              {"kind", name_of(turn.kind)},
              {"label", bytes_to_json(turn.label)},
              {"started", turn.started},
              {"back_to", turn.kind == Turn::Kind::restore ? Json(turn.back_to) : Json()},
              {"commands", Json::array()},
              {"files", Json::array()}};
    for (const std::string& command : turn.commands) each["commands"].push_back(bytes_to_json(command));
    for (const Overview::Item& item : overview_of(record, number).items) {
      each["files"].push_back({{"change", name_of(item.kind)},
                               {"path", bytes_to_json(item.path)},
                               {"count", std::max<std::uint64_t>(item.folded, 1)}});
    }
    list.push_back(std::move(each));
  }
  return list;
}

void print_turn(const RollbackSubject& subject, std::size_t number, std::size_t most, Overview overview) {
  const Turn& turn = subject.record->turns()[number];
  std::string text = "\n" + styled(turn_title(turn, number), Style::bold, STDOUT_FILENO) + "\n";
  for (std::size_t i = 0; i < std::min(most, turn.commands.size()); ++i)
    text += "  $ " + clipped(turn.commands[i], 150) + "\n";
  if (turn.commands.size() > most) text += "  and " + counted(turn.commands.size() - most, "more command") + "\n";
  print(text + overview_text(subject, std::move(overview), Telling::happened, most));
}

int show(const Options& options) {
  const RollbackSubject subject(options, chosen_run(options, false), options.turn ? Span::one_turn : Span::since_turn);
  const RollbackRecord& record = *subject.record;
  const RollbackInfo& info = record.info();
  if (info.lost) print_warning(loss_text(info));
  if (options.json) {
    Json json = info_json(info);
    json["turns"] = turns_json(record);
    print_changes_json(subject, json);
    return 0;
  }
  print_table({{"Run", info.id + ", " + status_of_run(info)},
               {"Command", clipped(shell_line(info.argv), 200)},
               {"Workspace", subject.host.display(info.workspace)}});
  Overview whole = Overview::of(*subject.baseline, subject.changes, Overview::Extent::whole);
  if (options.turn) {
    print_turn(subject, subject.baseline->number(), SIZE_MAX, std::move(whole));
    return 0;
  }
  for (std::size_t turn = 0; record.turns().size() > 1 && subject.paths.empty() && turn < record.turns().size();
       ++turn) {
    Overview overview = overview_of(record, turn);
    if (turn > 0 || overview.has_work()) print_turn(subject, turn, kMostShownOfATurn, std::move(overview));
  }
  print_line(subject.changes.empty() ? "\nNothing differs from the start of the run."
                                     : "\nTo undo since the start of the run, " + count_text(subject.changes) + ":");
  print(overview_text(subject, std::move(whole), Telling::to_undo, SIZE_MAX));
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

void print_diff(const RollbackSubject& subject, const Change& change, const Overview::Item& item) {
  const Strings hunks = hunks_of(*subject.baseline, change);
  std::string text = styled(item_text(subject, item), Style::bold, STDOUT_FILENO) + "\n";
  if (!hunks.empty() && hunks.front().starts_with("@@")) {
    text += fmt::format("--- {}\n+++ {}\n", change.mode_before != 0 ? "a/" + subject.name(change.path) : "/dev/null",
                        change.mode_now != 0 ? "b/" + subject.name(change.location) : "/dev/null");
  }
  for (const std::string& line : hunks) text += diff_line(line);
  print(text);
}

int diff(const Options& options) {
  const RollbackSubject subject(options, chosen_run(options, false), options.turn ? Span::one_turn : Span::since_turn);
  if (subject.record->info().lost) print_warning(loss_text(subject.record->info()));
  if (options.json) {
    print_changes_json(subject, nullptr, true);
    return 0;
  }
  Overview overview = Overview::of(*subject.baseline, subject.changes, Overview::Extent::whole);
  fold_ignored(subject, overview);
  for (const Overview::Item& item : std::exchange(overview.items, {})) {
    const auto same_path = std::ranges::equal_range(subject.changes, std::string_view(item.path), {}, &Change::path);
    const auto change = std::ranges::find(same_path, item.kind, &Change::kind);
    if (item.folded == 0 && change != same_path.end()) {
      print_diff(subject, *change, item);
    } else {
      print_line(item_text(subject, item));
    }
  }
  print(overview_text(subject, std::move(overview), Telling::happened, 0, ""));
  return 0;
}

int verify(const Options& options) {
  const HostEnv host = HostEnv::capture();
  if (options.words.size() > 1) throw Error("usage", "verify takes one id", "see `cordon rollback verify --help`");
  const RunChoice choice{options.words.empty() ? std::nullopt : std::optional(options.words.front()), options.last};
  const std::string id = find_saved_run(host, choice.wanted());
  const auto record = RollbackRecord::load(host.state_dir(), id);
  const RollbackInfo& info = record->info();
  const ContentCheck check = check_contents(*record);
  const bool ok = check.damaged.empty() && !info.lost;
  const char* status = info.lost      ? "lost"
                       : !ok          ? "damaged"
                       : info.running ? "running"
                       : info.killed  ? "interrupted"
                                      : "intact";
  Json damaged = Json::array();
  for (const std::string& path : check.damaged) {
    damaged.push_back(bytes_to_json(path));
    if (!options.json) print_line((info.lost ? "lost" : "damaged") + (": the saved content of " + host.display(path)));
  }
  if (options.json) {
    print_json({{"id", id}, {"ok", ok}, {"status", status}, {"sound_contents", check.sound}, {"damaged", damaged}});
  } else {
    print_line(fmt::format("run {}: {}: {}", id, status,
                           info.lost ? loss_text(info) : counted(check.sound, ok ? "saved content" : "sound content")));
  }
  return ok ? 0 : 1;
}

Strings runs_to_remove(const Options& options, const HostEnv& host) {
  const Retention& retention = options.retention;
  if (int{retention.is_given()} + int{options.accept_limits} + int{!options.words.empty()} > 1)
    throw Error("usage", "it is not clear which runs to remove", "give ids, or --accept-limits, or the other options");
  if (options.accept_limits)
    return runs_over_limits(host.state_dir(), load_settings(host, "default", "").rollback, true, "");
  if (options.words.empty()) return retention.expired(rollback_ids(host.state_dir()));
  Strings ids;
  for (const std::string& word : options.words) ids.push_back(find_saved_run(host, word));
  return ids;
}

int clean_up(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const std::string state = host.state_dir();
  Strings ids = runs_to_remove(options, host);
  std::erase_if(ids, [&](const std::string& id) { return RollbackInfo::peek(state, id).running; });
  if (!options.dry_run) remove_saved_runs(state, ids);
  if (!options.dry_run && options.accept_limits) accept_default_limits(state);
  if (options.json) {
    print_json({{"dry_run", options.dry_run}, {"removed", ids}});
    return 0;
  }
  if ((options.dry_run || options.accept_limits) && !ids.empty()) print_line(join(ids, "\n"));
  print_line((options.dry_run ? "would remove " : "removed ") + counted(ids.size(), "run"));
  return 0;
}

void define(Command& rollback) {
  auto& options = rollback.make_state<Options>();
  rollback.examples = {"cordon run --rollback -- claude", "cordon rollback show --last",
                       "cordon rollback diff --last --turn 2", "cordon rollback restore --last"};
  const auto add = [&](const char* name, const char* summary, int (*action)(const Options&)) -> Command& {
    Command& command = rollback.subcommand(name, summary);
    command.action = [&options, action] { return with_rollback_errors([&] { return action(options); }); };
    command.flag("--json", options.json, "Print JSON");
    return command;
  };
  const auto takes_run = [&](Command& command, bool with_paths = true) {
    command.positionals("ID", options.words,
                        with_paths ? "A run's id (unless --last is given), then the paths to choose" : "A run's id");
    command.flag("--last", options.last, "The latest run with --rollback");
  };
  add("list", "List the runs that can be undone", list);
  for (Command* command : {&add("show", "List a run's turns, and what differs from its start", show),
                           &add("diff", "Show those differences line by line", diff)}) {
    takes_run(*command);
    command->option("--turn", "N", options.turn, "Only what this turn changed");
  }

  Command& marking = add("mark", "Begin a new turn of a live run, from inside it or outside", mark_command);
  marking.positional("LABEL", options.label, "What `show` calls the turn");
  marking.option("--run", "ID", options.run, "From outside: this run, not the one in this project");

  Command& restoring = add("restore", "Undo a run's changes, or those to chosen paths", restore_command);
  takes_run(restoring);
  restoring.option("--to", "N", options.turn, "Go back to before this turn, not to the start of the run");
  restoring.flag("--discard", options.discard, "Do not save what is taken away; the restore is then final");
  restoring.flag("--dry-run", options.dry_run, "Only list what would be undone");
  restoring.flag("-y,--yes", options.yes, "Do not ask");
  restoring.flag("--force", options.force, "Also overwrite or remove what someone else changed");
  restoring.examples = {"cordon rollback restore --last --to 3",
                        "cordon rollback restore --last --yes src/main.c docs"};

  takes_run(add("verify", "Check a run's journal and saved contents", verify), false);

  Command& cleanup = add("cleanup", "Remove what old runs have saved", clean_up);
  cleanup.positionals("ID", options.words, "The runs to remove");
  options.retention.define(cleanup);
  cleanup.flag("--accept-limits", options.accept_limits, "Keep within the size and age limits, now and after each run");
  cleanup.flag("--dry-run", options.dry_run, "Only list what would be removed");
}

const Subcommand kRollback{"rollback", "See and undo what a run with --rollback changed", define, HelpGroup::after};

}  // namespace

std::string find_saved_run(const HostEnv& host, std::optional<std::string> wanted) {
  if (wanted) wanted = find_labelled_run(AuditStore(host.state_dir()), *wanted).value_or(*wanted);
  return choose_run(rollback_ids(host.state_dir()), wanted, "cordon rollback list");
}

std::string chosen_run(const Options& options, bool must_be_named) {
  RunChoice choice{.last = options.last};
  if (!options.last && !options.words.empty()) choice.id = options.words.front();
  return find_saved_run(HostEnv::capture(), choice.wanted(must_be_named));
}

RollbackSubject::RollbackSubject(const Options& options, const std::string& id, Span span,
                                 RollbackRecord::Purpose purpose)
    : record(RollbackRecord::load(host.state_dir(), id, purpose)) {
  const std::size_t turn = options.turn ? parse_count(span == Span::one_turn ? "--turn" : "--to", *options.turn) : 0;
  require_turn(*record, turn);
  if (span == Span::one_turn && turn + 1 < record->turns().size())
    later = std::make_unique<Baseline>(*record, turn + 1);
  baseline = std::make_unique<Baseline>(*record, turn, later.get());
  changes = find_changes(*baseline);
  const bool starts_with_id = !options.last && !options.words.empty();
  paths =
      chosen_paths(*baseline, changes, {options.words.begin() + (starts_with_id ? 1 : 0), options.words.end()}, host);
  changes = select_changes(*baseline, std::move(changes), paths);
}

int with_rollback_errors(const std::function<int()>& action) {
  try {
    return action();
  } catch (const SystemFailure& failure) {
    errno = failure.error;
    throw_errno("rollback-failed", "read the changed files, or write the run's journal");
  }
}

}  // namespace cordon
