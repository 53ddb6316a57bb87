// `cordon rollback restore` and `mark`, and `cordon undo`.
#include <termios.h>

#include <algorithm>
#include <chrono>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/message.h"
#include "base/path.h"
#include "cli/commands/rollback.h"
#include "cli/output/output.h"
#include "rollback/restore.h"
#include "rollback/saved_runs.h"
#include "supervisor/sessions/control_socket.h"
#include "tiers/worktree.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;
using Span = RollbackSubject::Span;

constexpr std::size_t kMostAskedAbout = 20;

void require_outside() {
  if (connect_to_supervisor())
    throw Error("inside-sandbox", "a sandbox cannot undo changes", "run this in a terminal of your own", kExitDenied);
}

Fd ask_live_run(const HostEnv& host, const std::string& id, const Strings& request) {
  Fd control = connect_control(SessionStore(host.state_dir()), id);
  if (!control || !send_message(control.get(), request))
    throw Error("run-is-live", "run " + id + " has not ended, and does not answer", "wait for it, or stop it", 1);
  return control;
}

// While this lives, a live run changes nothing and leaves its journal to us.
class JournalLoan {
 public:
  JournalLoan(const HostEnv& host, const std::string& id) : control_(ask_live_run(host, id, {"restore"})) {
    receive_reply(control_.get());
  }
  JournalLoan(const JournalLoan&) = delete;
  JournalLoan& operator=(const JournalLoan&) = delete;
  ~JournalLoan() {
    if (send_message(control_.get(), {"done"})) receive_message(control_.get(), -1);
  }

 private:
  Fd control_;
};

bool can_ask() {
  return ::isatty(STDIN_FILENO) == 1 && ::isatty(STDERR_FILENO) == 1 && ::tcgetpgrp(STDIN_FILENO) == ::getpgrp();
}

std::string plan_text(const RollbackSubject& subject, Overview::Extent extent) {
  return overview_text(subject, Overview::of(*subject.baseline, subject.changes, extent), Telling::to_undo,
                       extent == Overview::Extent::whole ? SIZE_MAX : kMostAskedAbout);
}

bool confirm(const RollbackSubject& subject) {
  if (!can_ask())
    throw Error("needs-confirmation", "there is no terminal to ask on", "pass --yes; --dry-run shows the plan");
  ::tcflush(STDIN_FILENO, TCIFLUSH);  // what was typed ahead is no answer
  print_stderr(fmt::format("Undo {}? [y/N] ", count_text(subject.changes)));
  std::string answer;
  for (char c = 0; answer.size() < 100 && ::read(STDIN_FILENO, &c, 1) == 1 && c != '\n' && c != '\r' && c != '\x03';)
    answer += c;
  answer = to_lower(trim(answer));
  return answer == "y" || answer == "yes";
}

RestoreResult restore_with_progress(RollbackSubject& subject, const RollbackOptions& options) {
  const bool on_terminal = ::isatty(STDERR_FILENO) == 1;
  auto due = Clock::now() + std::chrono::seconds(1);
  bool shown = false;
  const auto on_progress = [&](std::size_t done, std::size_t total) {
    if (Clock::now() < due) return;
    due = Clock::now() + std::chrono::milliseconds(on_terminal ? 100 : 2000);
    shown = true;
    print_stderr(fmt::format("cordon: restoring, {} of {}{}", done, total, on_terminal ? "\r" : "\n"));
  };
  RestoreResult result = restore(*subject.record, *subject.baseline, subject.changes,
                                 {subject.paths, options.force, options.discard, on_progress});
  if (shown && on_terminal) print_stderr("\x1b[K");
  return result;
}

std::string outcome(const RollbackSubject& subject, const RestoreResult& result) {
  for (const auto& problem : result.problems) print_warning(subject.name(problem.path) + ": " + problem.cause);
  if (subject.changes.empty()) return "nothing to undo\n";
  const bool forceable = std::ranges::any_of(result.problems, &RestoreResult::Problem::conflict);
  return fmt::format("undid {}{}{}\n", result.problems.empty() ? "" : fmt::format("{} of ", result.restored),
                     count_text(subject.changes),
                     forceable ? "; --force also overwrites what someone else changed" : "");
}

int report(const RollbackSubject& subject, const RollbackOptions& options, const RestoreResult& result) {
  const RollbackInfo& info = subject.record->info();
  const bool can_be_undone = !options.dry_run && !options.discard && result.restored > 0;
  const std::size_t own_turn = subject.record->turns().size() - 1;
  if (options.json) {
    Json problems = Json::array();
    for (const auto& problem : result.problems) {
      problems.push_back(
          {{"path", bytes_to_json(problem.path)}, {"cause", problem.cause}, {"changed_after_run", problem.conflict}});
    }
    print_changes_json(subject, {{"id", info.id},
                                 {"to", subject.baseline->number()},
                                 {"dry_run", options.dry_run},
                                 {"restored", result.restored},
                                 {"restore_turn", can_be_undone ? Json(own_turn) : Json()},
                                 {"lost", info.lost},
                                 {"problems", problems}});
  } else if (options.dry_run) {
    const auto kept =
        options.force ? 0 : static_cast<std::size_t>(std::ranges::count_if(subject.changes, &Change::conflict));
    print_line(plan_text(subject, Overview::Extent::whole) + "would undo " +
               (kept == 0 ? count_text(subject.changes)
                          : fmt::format("{}, and leave {} without --force",
                                        counted(subject.changes.size() - kept, "change"), kept)));
  } else {
    print(outcome(subject, result));
    if (can_be_undone)
      print_stderr(fmt::format("cordon: to take this back: cordon rollback restore {} --to {}\n", info.id, own_turn));
  }
  if (info.lost) print_warning(loss_text(info));
  return result.problems.empty() && !info.lost ? 0 : 1;
}

void introduce(const RollbackSubject& subject, const RollbackOptions& options) {
  const RollbackInfo& info = subject.record->info();
  if (!options.force) require_workspace(info, subject.changes);
  const Strings revived = revived_host_files(*subject.baseline, subject.changes);
  for (std::size_t i = 0; i < std::min(revived.size(), kMostAskedAbout); ++i)
    print_warning("this brings back the run's own " + subject.name(revived[i]) + ", which your tools may run or trust");
  if (revived.size() > kMostAskedAbout)
    print_warning(fmt::format("and {} more such files", revived.size() - kMostAskedAbout));
  if (options.json || subject.changes.empty()) return;
  print_stderr(fmt::format("cordon: run {} in {}\n", info.id, subject.host.display(info.workspace)));
  if (options.turn) print_stderr(turn_title(subject.baseline->turn(), subject.baseline->number()) + "\n");
}

int restore_run(const RollbackOptions& options, const std::string& id, bool always_shows) {
  const bool previews = options.dry_run || !options.yes || always_shows;
  // The question is asked with the run going on, so the plan is made again afterwards.
  if (previews) {
    const RollbackSubject preview(options, id, Span::since_turn);
    introduce(preview, options);
    if (options.dry_run || preview.changes.empty()) return report(preview, options, {});
    if (!options.json || !options.yes) print_stderr(plan_text(preview, Overview::Extent::bounded));
    if (!options.yes && !confirm(preview)) return 1;
  }
  const HostEnv host = HostEnv::capture();
  std::optional<JournalLoan> loan;
  if (SessionStore(host.state_dir()).read(id).value_or(SessionInfo{}).running) loan.emplace(host, id);
  RollbackSubject subject(options, id, Span::since_turn, RollbackRecord::Purpose::restore);
  if (subject.record->info().running && !loan)
    throw Error("run-is-live", "run " + id + " is just starting or ending", "try again", 1);
  if (!previews) introduce(subject, options);
  const RestoreResult result = subject.changes.empty() ? RestoreResult{} : restore_with_progress(subject, options);
  loan.reset();
  const int status = report(subject, options, result);
  // Else --force looks like the only way on.
  if (always_shows && !options.json && std::ranges::any_of(result.problems, &RestoreResult::Problem::conflict)) {
    print_stderr(
        "cordon: `cordon undo` stays at this turn. To keep that work and go further back, "
        "give an earlier turn or run to `cordon rollback restore ID --to N`\n");
  }
  return status;
}

int undo(RollbackOptions options) {
  require_outside();
  const auto last = last_turn_here(HostEnv::capture());
  if (!last) {
    throw Error("nothing-to-undo", "no run with --rollback has a change left to undo in this project",
                "see `cordon rollback list`", 1);
  }
  options.turn = std::to_string(last->turn);
  return restore_run(options, last->id, true);
}

void define_undo(Command& command) {
  auto& options = command.make_state<RollbackOptions>();
  options.last = true;
  command.examples = {"cordon undo", "cordon undo --dry-run"};
  command.flag("--dry-run", options.dry_run, "Only list what would be undone");
  command.flag("-y,--yes", options.yes, "Do not ask");
  command.flag("--force", options.force, "Also overwrite or remove what someone else changed");
  command.flag("--json", options.json, "Print JSON");
  command.action = [&options] { return with_rollback_errors([&] { return undo(options); }); };
}

const Subcommand kUndo{"undo", "Undo the last turn that changed something in this project", define_undo,
                       HelpGroup::after};

std::string live_run_here(const HostEnv& host) {
  Strings ids = rollback_ids(host.state_dir());
  std::erase_if(ids, [&](const std::string& id) {
    const RollbackInfo info = RollbackInfo::peek(host.state_dir(), id);
    return !info.running || !is_within(host.cwd, info.workspace);
  });
  if (ids.empty())
    throw Error("no-such-run", "no run with --rollback is live in this project", "name one with --run ID", 1);
  if (ids.size() > 1)
    throw Error("ambiguous-run", "several runs are live here: " + join(ids, ", "), "give --run ID", 1);
  return ids.front();
}

}  // namespace

int restore_command(const RollbackOptions& options) {
  require_outside();
  const HostEnv host = HostEnv::capture();
  const std::string id = chosen_run(options, !options.turn);
  const RollbackInfo info = RollbackInfo::peek(host.state_dir(), id);
  if ((options.last || options.words.empty()) && !info.workspace.empty() &&
      !is_within(info.workspace, worktrees_dir(host)))
    require_latest_here(info, host);
  return restore_run(options, id, false);
}

int mark_command(const RollbackOptions& options) {
  const Strings request{"mark", options.label.value_or("")};
  Fd channel = connect_to_supervisor();
  if (channel && options.run) throw Error("usage", "a sandbox can mark only its own run", "leave out --run");
  if (channel) {
    send_message(channel.get(), request);
  } else {
    const HostEnv host = HostEnv::capture();
    channel = ask_live_run(host, options.run ? find_saved_run(host, options.run) : live_run_here(host), request);
  }
  const Strings reply = receive_reply(channel.get());
  const std::uint64_t turn = parse_unsigned(reply.at(2)).value_or(0);
  if (options.json) print_json({{"id", reply[1]}, {"turn", turn}});
  if (!options.json) print_line(fmt::format("turn {} of run {} begins", turn, printable(reply[1])));
  return 0;
}

}  // namespace cordon
