#include "cli/commands/approve.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "supervisor/sessions/control_socket.h"

namespace cordon {
namespace {

// So that a long target cannot scroll the start of the question away.
constexpr std::size_t kLongestShown = 600;

std::string fitted(const std::string& bytes) {
  std::size_t kept = kLongestShown / 2;
  if (printable(bytes).size() <= kLongestShown) return printable(bytes);
  while (2 * kept >= bytes.size() ||
         printable(bytes.substr(0, kept) + bytes.substr(bytes.size() - kept)).size() > kLongestShown)
    kept /= 2;
  return fmt::format("{} [{} bytes left out; `cordon approve --list` shows all] {}", printable(bytes.substr(0, kept)),
                     bytes.size() - 2 * kept, printable(bytes.substr(bytes.size() - kept)));
}

std::string lasting_effect(const ApprovalRequest& request) {
  const Permission permission = Permission::asked_by(request);
  if (permission.kind != ApprovalKind::path) return "";
  const char* access = permission.operation == Operation::read ? "reading" : "reading and changing";
  if (!permission.directory) return fmt::format("  a yes allows {} this one path\n", access);
  return fmt::format("  [r] and [a] allow {} EVERYTHING beneath this directory\n", access);
}

std::string question_text(const PendingApproval& pending) {
  const ApprovalRequest& request = pending.request;
  return fmt::format("{} approval needed (request {}, denied in {} s)\n  {:<8} {}\n  {:<8} {}\n  {:<8} {}\n{}",
                     styled("cordon:", Style::bold, STDERR_FILENO), pending.id, pending.seconds_left,
                     fitted(request.operation.name()), fitted(request.target), "asked by", fitted(request.asker.text()),
                     "because", fitted(request.reason), lasting_effect(request));
}

std::string outcome_text(const ApprovalAnswer& answer, const HostEnv& host) {
  if (answer.source == ApprovalAnswer::Source::timeout) return "denied: no answer came in time";
  if (answer.source == ApprovalAnswer::Source::run_ended) return "denied: the run has ended";
  if (!answer.approved) return "denied";
  if (answer.scope == ApprovalScope::always) return "allowed, and saved in " + host.display(saved_approvals_file(host));
  return answer.scope == ApprovalScope::run ? "allowed for this run" : "allowed once";
}

struct ApproveFlags {
  std::optional<std::string> id;
  std::optional<std::string> scope;
  bool list = false;
  bool yes = false;
  bool no = false;
  bool json = false;
};

struct Found {
  SessionInfo session;
  PendingApproval pending;
};

std::vector<Found> find_requests(const SessionStore& store, const std::optional<std::string>& id) {
  std::vector<Found> found;
  for (const SessionInfo& session : store.list()) {
    try {
      for (PendingApproval& pending :
           session.running ? query_status(store, session.id).pending : LiveStatus{}.pending) {
        if (!id || *id == pending.id || *id == session.id || (!id->empty() && *id == session.name))
          found.push_back({session, std::move(pending)});
      }
    } catch (const Error& error) {
      if (error.code() == "not-the-owner") throw;
      print_warning(session.id + ": " + error.what());
    }
  }
  return found;
}

nlohmann::ordered_json request_json(const Found& found) {
  const ApprovalRequest& request = found.pending.request;
  return {{"id", found.pending.id},
          {"session_id", found.session.id},
          {"session_name", found.session.name},
          {"kind", approval_kind_name(request.kind)},
          {"operation", bytes_to_json(request.operation.name())},
          {"target", bytes_to_json(request.target)},
          {"asker", bytes_to_json(request.asker.text())},
          {"reason", bytes_to_json(request.reason)},
          {"seconds_left", found.pending.seconds_left}};
}

int list_requests(const std::vector<Found>& requests, bool json) {
  auto entries = nlohmann::ordered_json::array();
  std::vector<Strings> rows{{"ID", "RUN", "LEFT", "ASKED BY", "TO"}};
  for (const Found& found : requests) {
    const auto& [id, request, seconds_left] = found.pending;
    entries.push_back(request_json(found));
    rows.push_back({id, found.session.name.empty() ? found.session.id : printable(found.session.name),
                    fmt::format("{} s", seconds_left), printable(request.asker.text()),
                    printable(request.operation.name() + " " + request.target)});
  }
  if (json) {
    print_json(entries);
  } else if (requests.empty()) {
    print_line("no request is waiting");
  } else {
    print_table(rows);
  }
  return 0;
}

int approve(const ApproveFlags& flags) {
  const auto scope = parse_scope(flags.scope.value_or("once"));
  if (!scope)
    throw Error("usage", "there is no scope " + shell_word(flags.scope.value_or("")), "use once, run or always");
  if (flags.yes + flags.no + flags.list > 1)
    throw Error("usage", "--yes, --no and --list exclude each other", "give one");
  if (flags.scope && !flags.yes) throw Error("usage", "--scope goes with --yes", "add --yes");
  const HostEnv host = HostEnv::capture();
  const SessionStore store(host.state_dir());
  const std::vector<Found> requests = find_requests(store, flags.id);
  const bool answers = flags.yes || flags.no;
  if (requests.empty() && (answers || (flags.id && !flags.list)))
    throw Error("no-such-request", "no such request is waiting", "see `cordon approve --list`", 1);
  if (!answers) {
    list_requests(requests, flags.json);
    if (!flags.json && !flags.list && !requests.empty())
      print_stderr("to answer: cordon approve ID --yes [--scope run|always], or --no\n");
    return 0;
  }
  if (requests.size() > 1)
    throw Error("ambiguous-request", counted(requests.size(), "request") + " are waiting",
                "give the ID of one; see `cordon approve --list`", 1);
  const auto& [session, pending] = requests.front();
  const ApprovalAnswer answer{flags.yes, send_answer(store, session.id, pending.id, {flags.yes, *scope})};
  nlohmann::ordered_json result = request_json(requests.front());
  result["approved"] = answer.approved;
  result["scope"] = scope_name(answer.scope);
  if (flags.json) print_json(result);
  if (!flags.json)
    print_line(printable(pending.request.operation.name() + " " + pending.request.target) + ": " +
               outcome_text(answer, host));
  return 0;
}

void define(Command& command) {
  auto& flags = command.make_state<ApproveFlags>();
  command.positional("ID", flags.id, "A request, or a run's name; may be left out if only one request waits");
  command.flag("--list", flags.list, "Show the requests that wait");
  command.flag("-y,--yes", flags.yes, "Allow it");
  command.flag("-n,--no", flags.no, "Deny it");
  command.option("--scope", "SCOPE", flags.scope, "How long a yes holds: once (default), run or always");
  command.flag("--json", flags.json, "Print JSON");
  command.examples = {"cordon approve --list", "cordon approve 3fa9c2d1 --yes --scope run"};
  command.action = [&flags] { return approve(flags); };
}

const Subcommand kApprove{"approve", "Answer a running sandbox's request from another terminal", define,
                          HelpGroup::during};

}  // namespace

PromptWords prompt_words(const HostEnv& host) {
  return {.question = question_text,
          .invitation = "Allow? [y] once, [r] for this run, [a] always, [N] no: ",
          .outcome = [&host](const ApprovalAnswer& answer) { return "cordon: " + outcome_text(answer, host) + "\n"; },
          .announce =
              [](const PendingApproval& pending) {
                print_stderr(question_text(pending) + "  answer from another terminal: cordon approve " + pending.id +
                             " --yes\n");
              }};
}

}  // namespace cordon
