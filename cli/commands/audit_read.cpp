// `cordon audit list`, `show`, `tail` and `report`.
#include <algorithm>
#include <thread>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/encoding.h"
#include "base/file.h"
#include "base/host_env.h"
#include "base/path.h"
#include "cli/commands/audit.h"
#include "cli/flags/output_choice.h"
#include "cli/flags/run_choice.h"
#include "cli/output/activity_words.h"
#include "cli/output/output.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  RunChoice run;
  std::optional<std::string> since;
  std::optional<std::string> until;
  std::optional<std::string> command;
  std::optional<std::string> path;
  std::optional<std::string> count;
  OutputChoice output;
  bool events = false;
  bool follow = false;
  bool json = false;
};

// Gathers output, so that a long log is not printed by one write for each line.
class Printer {
 public:
  void add(std::string_view text) {
    pending_ += text;
    if (pending_.size() >= 65536) flush();
  }
  void flush() { print(std::exchange(pending_, "")); }

 private:
  std::string pending_;
};

Json brief_json(const RunSummary& run) {
  Json json{{"id", run.id},
            {"session_label", run.label.empty() ? Json() : bytes_to_json(run.label)},
            {"state", run.state},
            {"started", run.started},
            {"duration_ms", run.duration_ms ? Json(*run.duration_ms) : Json()},
            {"exit_status", run.exit_status ? Json(*run.exit_status) : Json()},
            {"argv", Json::array()},
            {"workspace", bytes_to_json(run.workspace)},
            {"profile", run.profile},
            {"confined", run.confined},
            {"event_count", run.event_count},
            {"change_count", run.changes.total},
            {"denial_count", run.denials.total},
            {"network_count", run.hosts.total},
            {"tool_launches", Json::object()}};
  for (const std::string& argument : run.argv) json["argv"].push_back(bytes_to_json(argument));
  for (const auto& [tool, row] : run.tools.rows) json["tool_launches"][printable(tool)] = row.count;
  return json;
}

Json rows_json(const Tally& tally, const char* name_key, const char* note_key) {
  Json rows = Json::array();
  for (const auto& [name, row] : tally.rows) {
    rows.push_back({{name_key, bytes_to_json(name)}, {"count", row.count}, {"refused", row.refused}});
    if (note_key != nullptr) rows.back()[note_key] = bytes_to_json(row.note);
  }
  return rows;
}

std::uint64_t refusals_of(const RunSummary& run) {
  std::uint64_t count = run.denials.total;
  for (const Tally* tally : {&run.hosts, &run.tools}) {
    for (const auto& entry : tally->rows) count += entry.second.refused;
  }
  return count;
}

Strings matching_runs(const AuditStore& store, const Options& options, const HostEnv& host) {
  const std::string since = options.since ? parse_moment("--since", *options.since) : "";
  const std::string until = options.until ? parse_moment("--until", *options.until) : "";
  const std::string path = options.path ? canonical_path(join_path(host.cwd, *options.path)) : "";
  const std::uint64_t limit = options.count ? parse_count("--limit", *options.count) : options.json ? 0 : 20;
  const Strings ids = store.run_ids();
  Strings chosen;
  for (auto id = ids.rbegin(); id != ids.rend() && (limit == 0 || chosen.size() < limit); ++id) {
    const std::string started = start_time_of(*id);
    if (started < since || started.substr(0, until.size()) > until) continue;
    const RunSummary run = options.command || options.path ? peek_run(store, *id) : RunSummary{};
    if (options.command && !contains(join(run.argv, " "), *options.command)) continue;
    if (options.path && !is_within(run.workspace, path) && !run_touches(store, *id, path)) continue;
    chosen.push_back(*id);
  }
  if (!options.count && limit != 0 && chosen.size() == limit && chosen.back() != ids.front()) {
    print_stderr(fmt::format("The latest {} runs; --limit 0 lists all.\n", limit));
  }
  std::ranges::reverse(chosen);
  return chosen;
}

int list(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const AuditStore store(host.state_dir());
  Json runs = Json::array();
  std::vector<Strings> rows{{"ID", "STARTED (UTC)", "OUTCOME", "CHANGED", "REFUSED", "TOOLS", "COMMAND"}};
  for (const std::string& id : matching_runs(store, options, host)) {
    const RunSummary run = summarise_run(store, id);
    runs.push_back(brief_json(run));
    Strings tools;
    for (const auto& [tool, row] : run.tools.rows) tools.push_back(fmt::format("{}:{}", tool, row.count));
    rows.push_back({id, readable_time(run.started), outcome_of(run), std::to_string(run.changes.total),
                    std::to_string(refusals_of(run)), tools.empty() ? "-" : clipped(join(tools, ","), 60),
                    clipped(shell_line(run.argv), 60)});
  }
  if (options.json) {
    print_json(runs);
  } else if (runs.empty()) {
    print_line("no runs");
  } else {
    print_table(rows);
  }
  return 0;
}

std::string event_line(std::string_view line) {
  const EventView event = view_event(line);
  const std::string type = fmt::format("{:<10}", clipped(event.type, 20));
  return fmt::format("{:>5}  {}  {}  {}\n", event.seq,
                     printable(event.time.size() > 11 ? event.time.substr(11, 12) : ""),
                     event.refused ? styled(type, Style::red, STDOUT_FILENO) : type, printable(event.text));
}

// Printed anew, since the stored bytes may be damaged, or may hold characters that steer a terminal.
std::string event_json(std::string_view line) {
  const Json event = parse_object(line);
  return (event.is_null() ? Json{{"type", "damaged"}, {"line", bytes_to_json(line)}} : event).dump(-1, ' ', true);
}

void print_title(std::string_view title, std::uint64_t count) {
  print_line("\n" + styled(fmt::format("{} ({})", title, count), Style::bold, STDOUT_FILENO));
}

void print_folded(const std::string& line) {
  if (!line.empty()) print_line("  " + styled(clipped(line, 400), Style::dim, STDOUT_FILENO));
}

void print_more(std::uint64_t count) {
  if (count > 0) print_line(fmt::format("  and {} more; --events lists all", count));
}

void print_commands(const Activity& activity, const RunSummary& run, const HostEnv& host) {
  constexpr std::size_t kMostShown = 200;
  constexpr std::size_t kWidth = 200;
  const std::vector<Activity::Command>& commands = activity.commands;
  if (commands.empty() && activity.programs.total == 0) return;
  print_title("Commands", commands.size());
  for (std::size_t i = 0; i < commands.size() && i < kMostShown; ++i) {
    const auto& [time, text, cwd, truncated] = commands[i];
    const Strings lines = split(text, '\n');
    std::string notes = lines.size() > 1 ? "  and " + counted(lines.size() - 1, "more line") : "";
    if (cwd != run.cwd) notes += "  in " + host.display(project_path(cwd, run));
    print_line(fmt::format("  {}  {}{}", printable(time.substr(std::min<std::size_t>(time.size(), 11), 8)),
                           clipped(lines.empty() ? "" : lines[0], kWidth),
                           notes.empty() ? "" : styled(notes, Style::dim, STDOUT_FILENO)));
  }
  print_more(commands.size() - std::min(commands.size(), kMostShown));
  print_folded(programs_line(activity.programs));
}

void print_files(const std::vector<Activity::File>& files, const RunSummary& run, const HostEnv& host) {
  constexpr std::size_t kMostShown = 50;
  for (std::size_t i = 0; i < files.size() && i < kMostShown; ++i)
    print(labelled_row(fate_name(files[i].fate), host.display(project_path(files[i].path, run))));
  print_more(files.size() - std::min(files.size(), kMostShown));
}

void print_changes(const Activity& activity, const RunSummary& run, const HostEnv& host) {
  if (run.changes.total == 0) return;
  print_title("Files changed", activity.project_files.size());
  print_files(activity.project_files, run, host);
  for (const Activity::Fold& fold : activity.folds) print_folded(fold_line(fold, host));
  if (activity.other_files.empty()) return;
  print_title("Files changed outside the project", activity.other_files.size());
  print_files(activity.other_files, run, host);
}

void print_section(std::string_view title, const Tally& tally, const HostEnv& host) {
  constexpr std::size_t kMostShown = 20;
  if (tally.total == 0) return;
  print_title(title, tally.total);
  std::vector<Strings> rows;
  std::uint64_t more = tally.unlisted;
  for (const auto& [name, row] : rows_by_gravity(tally)) {
    if (rows.size() == kMostShown) {
      more += row.count;
      continue;
    }
    const std::string refused = row.refused == 0           ? ""
                                : row.refused == row.count ? "refused"
                                                           : fmt::format("{} refused", row.refused);
    const std::string note = refused + (refused.empty() || row.note.empty() ? "" : ": ") + printable(row.note);
    rows.push_back({"  " + host.display(name), row.count > 1 ? fmt::format("x{}", row.count) : "", note});
  }
  print_table(rows);
  print_more(more);
  print_folded(routine_line(tally));
}

Json activity_json(const Activity& activity) {
  Json json{{"commands", Json::array()},
            {"programs", rows_json(activity.programs, "name", nullptr)},
            {"files", Json::array()},
            {"folded_changes", Json::array()}};
  for (const auto& [time, text, cwd, truncated] : activity.commands) {
    json["commands"].push_back(
        {{"time", time}, {"command", bytes_to_json(text)}, {"cwd", bytes_to_json(cwd)}, {"truncated", truncated}});
  }
  for (const auto* files : {&activity.project_files, &activity.other_files}) {
    for (const auto& [path, fate] : *files) {
      json["files"].push_back({{"path", bytes_to_json(path)},
                               {"change", fate_name(fate)},
                               {"in_project", files == &activity.project_files}});
    }
  }
  for (const auto& [kind, places, count] : activity.folds) {
    json["folded_changes"].push_back({{"kind", fold_name(kind)}, {"count", count}, {"places", Json::array()}});
    for (const std::string& place : places) json["folded_changes"].back()["places"].push_back(bytes_to_json(place));
  }
  return json;
}

void print_summary(const RunSummary& run, const Activity& activity, const HostEnv& host) {
  const std::string duration = run.duration_ms ? " after " + readable_duration(*run.duration_ms) : "";
  std::vector<Strings> rows{
      {"Run", run.id + (run.label.empty() ? "" : " (" + printable(run.label) + ")")},
      {"Command", clipped(shell_line(run.argv), 2000)},
      {"Executable", host.display(run.executable) + (run.executable_sha256.empty() ? "" : " sha256:") +
                         printable(run.executable_sha256.substr(0, 16))},
      {"Workspace", host.display(run.workspace)},
      {"Started", readable_time(run.started) + " UTC"},
      {"Outcome", outcome_of(run) + duration + ", " + counted(run.event_count, "event")},
      {"Policy", printable(run.confined ? fmt::format("{}, profile {}, tier {}, Landlock ABI {}", run.mode, run.profile,
                                                      run.tier, run.landlock_abi)
                                        : run.mode + ", UNCONFINED")},
      {"Guarantees", run.guarantees.empty() ? "none" : printable(join(run.guarantees, ", "))}};
  if (!run.waived.empty()) rows.push_back({"Waived", printable(join(run.waived, ", "))});
  print_table(rows);
  print_commands(activity, run, host);
  print_changes(activity, run, host);
  print_section("Network requests", run.hosts, host);
  print_section("Tool launches", run.tools, host);
  print_section("Done for git with your keys", run.git, host);
  print_section("Denials", run.denials, host);
  print_section("Grants, approvals, limits and URLs", run.others, host);
}

void print_show_json(const AuditStore& store, const RunSummary& run) {
  Json json = brief_json(run);
  json.update(Json{{"cwd", bytes_to_json(run.cwd)},
                   {"executable", bytes_to_json(run.executable)},
                   {"executable_sha256", run.executable_sha256},
                   {"policy", parse_object(run.policy_json)},
                   {"changes", rows_json(run.changes, "path", "operation")},
                   {"hosts", rows_json(run.hosts, "host", "rule")},
                   {"tools", rows_json(run.tools, "tool", nullptr)},
                   {"git", rows_json(run.git, "action", nullptr)},
                   {"denials", rows_json(run.denials, "action", "rule")}});
  json.update(activity_json(read_activity(store, run)));
  // The events are streamed into the object, as there may be millions.
  const std::string head = json.dump(2, ' ', true, Json::error_handler_t::replace);
  Printer out;
  out.add(head.substr(0, head.size() - 2) + ",\n  \"events\": [");
  const char* separator = "\n    ";
  for_each_event(store, run.id,
                 [&](std::string_view line) { out.add(std::exchange(separator, ",\n    ") + event_json(line)); });
  out.add("\n  ]\n}\n");
  out.flush();
}

int show(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const AuditStore store(host.state_dir());
  const RunSummary run = summarise_run(store, find_run(store, options.run.wanted()));
  if (options.json) {
    print_show_json(store, run);
    return 0;
  }
  print_summary(run, read_activity(store, run), host);
  if (!options.events) return 0;
  Printer out;
  out.add("\n" + styled("Events", Style::bold, STDOUT_FILENO) + "\n");
  for_each_event(store, run.id, [&](std::string_view line) { out.add(event_line(line)); });
  out.flush();
  return 0;
}

int tail(const Options& options) {
  const AuditStore store(HostEnv::capture().state_dir());
  const std::string id = find_run(store, options.run.wanted());
  const std::uint64_t wanted = options.count ? parse_count("--lines", *options.count) : 10;
  const Fd log = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
  if (!log) throw_errno("file-unreadable", "read " + store.events(id));
  std::uint64_t total = 0;
  for (LineReader counter(log.get()); counter.next();) ++total;
  LineReader reader(log.get());
  for (std::uint64_t skipped = 0; skipped + std::min(wanted, total) < total; ++skipped) reader.next();
  Printer out;
  while (true) {
    const bool more_may_come = options.follow && store.is_running(id);
    while (const auto line = reader.next()) out.add(options.json ? event_json(*line) + "\n" : event_line(*line));
    out.flush();
    if (!more_may_come) return 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

int report(const Options& options) {
  const AuditStore store(HostEnv::capture().state_dir());
  const std::string id = find_run(store, options.run.wanted());
  const std::string page =
      audit_report_html(store, summarise_run(store, id), verify_audit(store, KeyRing(store.keys()), {.id = id}));
  options.output.write(id, ".html", [&](const OutputChoice::Writer& write) { write(page); });
  return 0;
}

}  // namespace

void define_audit_reading(Command& audit) {
  auto& options = audit.make_state<Options>();
  const auto add = [&](const char* name, const char* summary, int (*action)(const Options&)) -> Command& {
    Command& command = audit.subcommand(name, summary);
    command.action = [&options, action] { return action(options); };
    return command;
  };
  Command& listing = add("list", "List recorded runs", list);
  listing.option("--since", "WHEN", options.since, "From this date or time (UTC), or age (12h, 7d)");
  listing.option("--until", "WHEN", options.until, "Up to and including this date, time or age");
  listing.option("--command", "TEXT", options.command, "Whose command line holds this text");
  listing.option("--path", "PATH", options.path, "That worked in, changed or were refused this path");
  listing.option("-n,--limit", "N", options.count, "Only the latest N (default 20, or all with --json; 0 for all)");
  listing.flag("--json", options.json, "Print JSON");
  listing.examples = {"cordon audit list --since 7d --command claude", "cordon audit list --path src/main.c"};

  Command& showing = add("show", "Sum up one run: commands, files changed, hosts and refusals", show);
  options.run.define(showing);
  showing.flag("--events", options.events, "List every event after the summary");
  showing.flag("--json", options.json, "Print JSON, with every event");

  Command& tailing = add("tail", "Print a run's latest events", tail);
  options.run.define(tailing);
  tailing.flag("-f,--follow", options.follow, "Go on until the run ends");
  tailing.option("-n,--lines", "N", options.count, "Start with the last N events (default 10)");
  tailing.flag("--json", options.json, "Print one JSON object for each event");

  Command& reporting = add("report", "Write one run as a self-contained HTML page", report);
  options.run.define(reporting);
  options.output.define(reporting, ".html");
}

}  // namespace cordon
