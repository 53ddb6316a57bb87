#include "cli/commands/audit_export.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/encoding.h"
#include "audit/export/outbox.h"
#include "audit/read/summary.h"
#include "base/file.h"
#include "base/quantity.h"
#include "cli/flags/run_choice.h"
#include "cli/output/output.h"
#include "policy/build/rights.h"
#include "policy/profile/document.h"
#include "supervisor/export/sender.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  RunChoice run;
  std::optional<std::string> follow;
  std::optional<std::string> timeout;
  bool json = false;
};

void print_report(const SyncReport& report, const Collector& collector) {
  for (const std::string& problem : report.problems) print_warning(problem);
  if (report.given_up > 0) {
    print_warning(fmt::format(
        "{} left the queue unsent, removed or crowded out; `cordon audit sync ID` sends one that is still here",
        counted(static_cast<std::uint64_t>(report.given_up), "run")));
  }
  print_line(fmt::format("sent {} to {}; {} complete, {} still open, {} unsent", counted(report.records, "record"),
                         printable(collector.url.origin()), counted(report.sent.size(), "run"), report.open.size(),
                         report.unsent.size()));
}

int sync(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const auto collector = find_collector(host);
  if (!collector)
    throw Error("no-collector", "no collector is set", "add audit.otlp to config.json or the managed policy");
  if (options.follow) {
    if (!is_run_id(*options.follow)) throw Error("usage", "--follow takes a run's whole id", "see `cordon audit list`");
    // Or this would keep the project's file system from being unmounted.
    if (::chdir("/") != 0) throw_errno("no-directory", "change to /");
    follow_run(*collector, host, *options.follow);
    return 0;
  }
  const auto patience = parse_duration(options.timeout.value_or("30s"));
  if (!patience)
    throw Error("usage", "--timeout cannot be " + shell_word(*options.timeout), "write, for example, 90s or 5m");
  if (options.run.id || options.run.last)
    Outbox(host.state_dir()).add(find_run(AuditStore(host.state_dir()), options.run.wanted()));
  const SyncReport report = sync_records(*collector, host, *patience);
  const bool ok = report.problems.empty() && report.given_up == 0;
  if (options.json) {
    print_json({{"ok", ok},
                {"collector", collector->url.origin()},
                {"records", report.records},
                {"sent", report.sent},
                {"open", report.open},
                {"unsent", report.unsent},
                {"given_up", report.given_up},
                {"problems", report.problems}});
  } else {
    print_report(report, *collector);
  }
  return ok ? 0 : 1;
}

// Rights that a run gained after its start.
void add_later_rights(std::string_view type, const Json& event, SandboxRights& session) {
  const Strings texts = list_member(event, "rights");
  if (type == "approval" && flag_member(event, "approved")) session.granted.push_back(Right::of(Feature::approvals));
  if (type == "grant" && flag_member(event, "live")) session.granted.push_back(Right::of(Feature::live_grants));
  for (const std::string& text : texts) {
    auto right = Right::parse(text);
    if (!right) throw Error("unknown-right", "its record holds a right that this cordon does not know: " + text, "");
    right->origin = Origin::own(fmt::format("event {}", number_member(event, "seq")));
    session.granted.push_back(std::move(*right));
  }
}

RunRights recorded_rights(int events) {
  std::optional<RunRights> rights;
  LineReader reader(events);
  while (const auto line = reader.next()) {
    const std::string_view type = type_of_line(*line);
    if (type == "policy" && !rights) {
      rights = rights_from_json(member(member(parse_object(*line), "policy"), "rights"));
    } else if (rights && !rights->sandboxes.empty() && (type == "approval" || contains(*line, "\"rights\":"))) {
      add_later_rights(type, parse_object(*line), rights->sandboxes.front());
    }
  }
  if (!rights || rights->sandboxes.empty()) throw Error("unknown-right", "its record has no policy", "");
  return std::move(*rights);
}

}  // namespace

void define_audit_sync(Command& audit) {
  auto& options = audit.make_state<Options>();
  Command& command =
      audit.subcommand("sync", "Send the collector what it lacks; with ID or --last, that run again too");
  options.run.define(command);
  command.option("--timeout", "TIME", options.timeout, "How long to keep trying; by default 30s");
  command.option("--follow", "ID", options.follow,
                 "Keep sending until this run has ended; each run starts that itself");
  command.flag("--json", options.json, "Print JSON");
  command.action = [&options] { return sync(options); };
}

void export_otlp(const AuditStore& store, const std::string& id, const OutputChoice::Writer& write) {
  const OtlpResource resource = resource_of(HostEnv::capture());
  for (auto batch = next_batch(store, id, {}, resource); batch; batch = next_batch(store, id, batch->next, resource)) {
    write(batch->request + "\n");
    if (batch->last) break;
  }
}

Requirement::Requirement(std::optional<std::string> path) : path_(std::move(path)) {
  if (!path_) return;
  text_ = read_file(*path_, kMaxDocumentBytes);
  read_ceiling(*path_, text_, {"/home/user", "user", "1000", "/project"}, false);
}

void Requirement::judge(const RunCheck& run, int events) {
  if (path_) breaches_[run.id] = breaches_of(run, events);
}

bool Requirement::is_met() const {
  return std::ranges::all_of(breaches_, [](const auto& run) { return run.second.empty(); });
}

void Requirement::print() const {
  if (!path_) return;
  for (const auto& [id, causes] : breaches_) {
    for (const std::string& cause : causes)
      print_line(fmt::format("run {}: {}: {}", printable(id), styled("NOT WITHIN POLICY", Style::red, STDOUT_FILENO),
                             printable(cause)));
  }
  if (is_met()) print_line(fmt::format("policy: {} within {}", counted(breaches_.size(), "run"), printable(*path_)));
}

Json Requirement::json() const {
  Json runs = Json::array();
  for (const auto& [id, causes] : breaches_) runs.push_back({{"id", id}, {"breaches", causes}});
  return {{"ok", is_met()}, {"sha256", sha256_hex(text_)}, {"runs", runs}};
}

Strings Requirement::breaches_of(const RunCheck& run, int events) const {
  if (run.finding != Finding::intact) return {"only a record that is intact shows all that a run could do"};
  try {
    RunRights rights = recorded_rights(events);
    rights.sandboxes.front().granted.push_back({Right::Kind::signer, run.key_id});
    const Ceiling ceiling = read_ceiling(*path_, text_, rights.account, false);
    std::set<std::string> causes;
    if (ceiling.otlp && !rights.exported)
      causes.insert(ceiling.files.front().refusal("a record that goes to no collector").what());
    for (const SandboxRights& sandbox : rights.sandboxes) {
      for (const Error& breach : breaches(ceiling, sandbox))
        causes.insert(breach.what() + (&sandbox == rights.sandboxes.data() ? "" : ", for " + sandbox.name));
    }
    return {causes.begin(), causes.end()};
  } catch (const Error& error) {
    return {error.what()};
  }
}

}  // namespace cordon
