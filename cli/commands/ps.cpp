// ps, inspect, logs, stop and prune.
#include <thread>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/store.h"
#include "base/file.h"
#include "base/quantity.h"
#include "cli/flags/run_choice.h"
#include "cli/output/output.h"
#include "supervisor/sessions/log_reader.h"
#include "supervisor/sessions/status.h"
#include "supervisor/terminal/escapes.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::chrono::milliseconds kFollowTime{100};
constexpr std::chrono::seconds kUsualGrace{10};
constexpr std::size_t kCommandWidth = 60;

struct SessionFlags {
  RunChoice run;
  std::optional<std::string> tail;
  std::optional<std::string> timeout;
  Retention retention;
  bool all = false;
  bool json = false;
  bool follow = false;
  bool raw = false;
  bool force = false;
  bool dry_run = false;
};

SessionInfo chosen_run(const SessionFlags& flags, const SessionStore& store) {
  if (const auto wanted = flags.run.wanted(true)) return store.find(*wanted);
  const std::vector<SessionInfo> sessions = store.list();
  if (sessions.empty()) throw Error("no-such-run", "there is no run", "start one with `cordon run --detached`", 1);
  return sessions.back();
}

std::string state_text(const RunStatus& run) {
  if (run.info.exit_status) return fmt::format("exited ({})", *run.info.exit_status);
  const std::string state = run.state == RunState::waiting ? "waiting for approval" : run_state_name(run.state);
  return run.info.running && run.info.detached ? state + (run.live.attached ? ", attached" : ", detached") : state;
}

Json session_json(const RunStatus& run) {
  const SessionInfo& info = run.info;
  Json argv = Json::array();
  for (const std::string& argument : info.argv) argv.push_back(bytes_to_json(argument));
  return {{"id", info.id},
          {"name", info.name.empty() ? Json() : Json(info.name)},
          {"state", run_state_name(run.state)},
          {"detached", info.detached},
          {"attached", run.live.attached},
          {"pid", info.pid > 0 ? Json(info.pid) : Json()},
          {"started", start_time_of(info.id) + "Z"},
          {"ended", info.ended.empty() ? Json() : Json(info.ended)},
          {"exit_status", info.exit_status ? Json(*info.exit_status) : Json()},
          {"limits_reached", info.limits_reached},
          {"pending_approvals", run.live.pending.size()},
          {"argv", argv},
          {"workspace", bytes_to_json(info.workspace)},
          {"profile", bytes_to_json(info.profile)},
          {"mode", info.mode}};
}

int ps(const SessionFlags& flags, const HostEnv& host, const SessionStore& store) {
  Json entries = Json::array();
  std::vector<Strings> rows{{"ID", "NAME", "STATE", "STARTED (UTC)", "WORKSPACE", "COMMAND"}};
  for (const SessionInfo& info : store.list()) {
    if (!info.running && !flags.all) continue;
    const RunStatus run = run_status(store, info);
    entries.push_back(session_json(run));
    rows.push_back({info.id, info.name.empty() ? "-" : printable(info.name), state_text(run),
                    readable_time(start_time_of(info.id)), host.display(info.workspace),
                    clipped(shell_line(info.argv), kCommandWidth)});
  }
  if (flags.json) {
    print_json(entries);
  } else if (entries.empty()) {
    print_line(flags.all ? "there is no run" : "no run is going on; --all shows detached ones that have ended");
  } else {
    print_table(rows);
  }
  return 0;
}

int inspect(const SessionFlags& flags, const HostEnv& host, const SessionStore& store) {
  const RunStatus run = run_status(store, chosen_run(flags, store));
  const SessionInfo& info = run.info;
  if (flags.json) {
    print_json(session_json(run));
    return 0;
  }
  const bool recorded = exists(AuditStore(host.state_dir()).events(info.id));
  std::vector<Strings> rows{{"id", info.id},
                            {"name", printable(info.name)},
                            {"state", state_text(run)},
                            {"supervisor", info.pid > 0 ? fmt::format("pid {}", info.pid) : ""},
                            {"command", shell_line(info.argv)},
                            {"workspace", host.display(info.workspace)},
                            {"profile", printable(info.profile)},
                            {"mode", printable(info.mode)},
                            {"started", readable_time(start_time_of(info.id)) + " UTC"},
                            {"ended", info.ended.empty() ? "" : readable_time(info.ended) + " UTC"},
                            {"limit reached", printable(join(info.limits_reached, ", "))},
                            {"output", info.detached ? "cordon logs " + info.id : ""},
                            {"record", recorded ? "cordon audit show " + info.id : ""}};
  for (const auto& [id, request, seconds_left] : run.live.pending)
    rows.push_back({"request " + id, printable(request.operation.name() + " " + request.target)});
  std::erase_if(rows, [](const Strings& row) { return row[1].empty(); });
  print_table(rows);
  return 0;
}

int logs(const SessionFlags& flags, const HostEnv& /*host*/, const SessionStore& store) {
  if (flags.json && (flags.follow || flags.raw))
    throw Error("usage", "--json goes with neither --follow nor --raw", "leave one out");
  const std::uint64_t lines = flags.tail ? parse_count("--tail", *flags.tail) : 0;
  const SessionInfo info = chosen_run(flags, store);
  if (!info.detached)
    throw Error("not-detached", "only a detached run keeps its output",
                "for what it did, see `cordon audit show " + info.id + "`", 1);
  LogReader reader(store, info.id);
  PlainText plain;
  const auto more = [&] { return flags.raw ? reader.more() : plain.convert(reader.more()); };
  const std::string past = more();
  const std::string_view shown = flags.tail ? last_lines(past, lines) : past;
  if (flags.json) print_json({{"id", info.id}, {"output", shown}});
  if (!flags.json) print(shown);
  for (bool running = flags.follow && info.running; running;) {
    std::this_thread::sleep_for(kFollowTime);
    running = is_running(store, info.id);
    print(more());
  }
  return 0;
}

int stop(const SessionFlags& flags, const HostEnv& /*host*/, const SessionStore& store) {
  const auto grace = flags.timeout ? parse_duration(*flags.timeout) : kUsualGrace;
  if (!grace) throw Error("usage", "--timeout takes a time above zero", "write 30, 30s or 5m; or use --force");
  const SessionInfo info = chosen_run(flags, store);
  const bool gently = stop_run(store, info, flags.force ? std::nullopt : grace);
  if (flags.json) print_json({{"id", info.id}, {"was_running", info.running}, {"forced", !gently}});
  if (!flags.json)
    print_line(info.id + (!info.running ? " had already ended" : gently ? " has stopped" : " was killed"));
  return 0;
}

int prune(const SessionFlags& flags, const HostEnv& /*host*/, const SessionStore& store) {
  Strings ended;
  for (const SessionInfo& info : store.list()) {
    if (!info.running) ended.push_back(info.id);
  }
  if (flags.retention.keep || flags.retention.older_than) ended = flags.retention.expired(ended);
  for (const std::string& id : flags.dry_run ? Strings{} : ended) store.remove_ended(id);
  if (flags.json) print_json({{"removed", ended}, {"dry_run", flags.dry_run}});
  if (!flags.json) print_line((flags.dry_run ? "would remove " : "removed ") + counted(ended.size(), "ended run"));
  return 0;
}

SessionFlags& define_common(Command& command, int (*action)(const SessionFlags&, const HostEnv&, const SessionStore&)) {
  auto& flags = command.make_state<SessionFlags>();
  command.flag("--json", flags.json, "Print JSON");
  command.action = [&flags, action] {
    const HostEnv host = HostEnv::capture();
    return action(flags, host, SessionStore(host.state_dir()));
  };
  return flags;
}

void define_ps(Command& command) {
  command.flag("-a,--all", define_common(command, ps).all, "Also the detached runs that have ended");
  command.examples = {"cordon ps", "cordon ps --all --json"};
}

void define_inspect(Command& command) {
  define_common(command, inspect).run.define(command);
  command.examples = {"cordon inspect refactor"};
}

void define_logs(Command& command) {
  SessionFlags& flags = define_common(command, logs);
  flags.run.define(command);
  command.flag("-f,--follow", flags.follow, "Keep printing until the run ends");
  command.option("-n,--tail", "LINES", flags.tail, "Start this many lines from the end");
  command.flag("--raw", flags.raw, "Leave the command's escape sequences in");
  command.examples = {"cordon logs refactor --tail 20 --follow"};
}

void define_stop(Command& command) {
  SessionFlags& flags = define_common(command, stop);
  flags.run.define(command);
  command.option("--timeout", "TIME", flags.timeout, "How long the command has after SIGTERM; by default 10s");
  command.flag("--force", flags.force, "Kill its processes at once");
  command.examples = {"cordon stop refactor"};
}

void define_prune(Command& command) {
  SessionFlags& flags = define_common(command, prune);
  command.option("--keep", "COUNT", flags.retention.keep, "Keep the newest ones");
  command.option("--older-than", "AGE", flags.retention.older_than, "Only those that began before this, such as 7d");
  command.flag("--dry-run", flags.dry_run, "Remove nothing");
  command.examples = {"cordon prune", "cordon prune --older-than 7d"};
}

const Subcommand kPs{"ps", "List the runs that are going on", define_ps, HelpGroup::during};
const Subcommand kInspect{"inspect", "Describe one run", define_inspect, HelpGroup::during};
const Subcommand kLogs{"logs", "Print a detached run's output", define_logs, HelpGroup::during};
const Subcommand kStop{"stop", "End a run and all its processes", define_stop, HelpGroup::during};
const Subcommand kPrune{"prune", "Forget the detached runs that have ended, and their output", define_prune};

}  // namespace
}  // namespace cordon
