// `cordon audit verify`, `checkpoint`, `prove` and `export`.
#include <algorithm>
#include <functional>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/export/received.h"
#include "audit/ledger.h"
#include "audit/verify/proof.h"
#include "audit/write/upkeep.h"
#include "base/file.h"
#include "base/host_env.h"
#include "cli/commands/audit.h"
#include "cli/commands/audit_export.h"
#include "cli/flags/output_choice.h"
#include "cli/flags/run_choice.h"
#include "cli/output/output.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  RunChoice run;
  bool all = false;
  Strings public_key_files;
  std::optional<std::string> checkpoint;
  std::optional<std::string> bundle;
  std::optional<std::string> proof;
  std::optional<std::string> otlp;
  std::optional<std::string> require;
  std::optional<std::string> format;
  std::optional<std::string> event;
  std::optional<std::string> key_file;
  OutputChoice output;
  bool accept_sealed = false;
  bool json = false;
};

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json ledger_json(const std::optional<LedgerCheck>& check) {
  if (!check) return nullptr;
  return {{"status", name_of(check->finding)},
          {"detail", check->detail},
          {"entries", check->entries},
          {"unpinned_keyids", check->unpinned_signers}};
}

Json verification_json(const Verification& result, bool passes, bool pinned) {
  Json runs = Json::array();
  for (const RunCheck& run : result.runs) {
    runs.push_back({{"id", run.id},
                    {"status", name_of(run.finding)},
                    {"detail", run.detail},
                    {"event_count", run.event_count},
                    {"proven_events", run.proven_events},
                    {"first_bad_event", or_null(run.first_bad_event)},
                    {"exit_status", or_null(run.exit_status)},
                    {"keyid", run.key_id}});
  }
  return {{"ok", passes},
          {"signer_pinned", pinned},
          {"runs", runs},
          {"ledger", ledger_json(result.ledger)},
          {"checkpoint", ledger_json(result.checkpoint)}};
}

void print_finding(const std::string& subject, Finding finding, const std::string& detail) {
  const Style style = finding == Finding::intact     ? Style::green
                      : finding >= Finding::unlisted ? Style::red
                                                     : Style::yellow;
  const std::string word = finding >= Finding::unlisted ? to_upper(name_of(finding)) : std::string(name_of(finding));
  print_line(fmt::format("{}: {}: {}", printable(subject), styled(word, style, STDOUT_FILENO), printable(detail)));
}

std::string entries(std::uint64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "entry" : "entries");
}

void print_runs(const Verification& result) {
  std::size_t intact = 0;
  for (const RunCheck& run : result.runs) {
    const bool good = run.finding == Finding::intact;
    intact += good ? 1 : 0;
    if (good && result.whole_history) continue;
    const std::string ending = run.exit_status ? fmt::format(", exit status {}", *run.exit_status) : "";
    print_finding(std::string(trim("run " + run.id)), run.finding,
                  good ? counted(run.event_count, "event") + ending : run.detail);
  }
  if (result.whole_history && !result.runs.empty()) {
    print_line(fmt::format("runs: {} of {} verified in full", intact, result.runs.size()));
  }
}

void print_signers(const Verification& result, bool pinned) {
  std::set<std::string> signers;
  for (const RunCheck& run : result.runs) {
    if (!run.key_id.empty()) signers.insert(short_key_id(run.key_id));
  }
  if (pinned && signers.empty()) return;
  const std::string keys =
      signers.empty() ? "" : " (key " + printable(join({signers.begin(), signers.end()}, ", ")) + ")";
  print_line(pinned ? "signer: pinned" + keys
                    : "signer: unpinned" + keys + "; to know who signed, give --public-key-file");
}

void print_verification(const Verification& result, bool pinned) {
  print_runs(result);
  if (const auto& ledger = result.ledger) {
    const std::string caveat = ledger->unpinned_signers.empty() ? "" : ", signed in part by a key that is not pinned";
    print_finding("ledger", ledger->finding,
                  ledger->finding == Finding::intact ? entries(ledger->entries) + caveat : ledger->detail);
  }
  if (const auto& earlier = result.checkpoint) {
    print_finding("checkpoint", earlier->finding, entries(earlier->entries) + "; " + earlier->detail);
  }
  print_signers(result, pinned);
}

void print_advice(const Verification& result, const Options& options) {
  const auto any = [&](Finding finding) {
    return std::ranges::count(result.runs, finding, &RunCheck::finding) > 0 ||
           (result.ledger && result.ledger->finding == finding);
  };
  if (result.passes(true)) {
    print_line("Nothing has changed since the sealing; --accept-sealed lets that pass.");
  } else if (!options.bundle && !options.otlp && any(Finding::interrupted)) {
    print_line("The next run, or `cordon audit repair`, seals what was interrupted.");
  } else if (any(Finding::lost)) {
    print_line("`cordon audit cleanup ID` removes what is left of a lost run, and enters that in the ledger.");
  }
}

Verification verify_stored(const Options& options, const AuditStore& store, const KeyRing& keys) {
  using Runs = VerifyRequest::Runs;
  VerifyRequest request{.runs = options.all ? Runs::all : Runs::one, .id = options.run.wanted()};
  if (options.checkpoint) request.note = read_file(*options.checkpoint, 65536);
  if (const Json as_json = parse_object(request.note.value_or("")); as_json.contains("note"))
    request.note = text_member(as_json, "note");
  if (!options.all && !request.id && !options.run.last) request.runs = Runs::all;
  try {
    if (request.id) request.id = find_run(store, request.id);
  } catch (const Error& error) {
    if (error.code() != "no-such-run") throw;  // otherwise the ledger may know it
  }
  return verify_audit(store, keys, request);
}

// A bundle is read by offset, so one that comes through a pipe is first copied into an unnamed file.
Fd open_bundle(const std::string& path) {
  Fd file = path == "-" ? duplicate(STDIN_FILENO) : open_path(path, O_RDONLY | O_NOCTTY);
  const auto status = status_of(file.get());
  if (!status) throw_errno("file-unreadable", "read " + path);
  if (!S_ISFIFO(status->st_mode)) return file;
  const char* directory = std::getenv("TMPDIR");
  Fd copy = open_path(directory != nullptr ? directory : "/tmp", O_RDWR | O_TMPFILE, 0600);
  ssize_t moved = -1;
  while (copy && (moved = ::splice(file.get(), nullptr, copy.get(), nullptr, std::size_t{1} << 20, 0)) > 0) {
  }
  if (moved < 0) throw_errno("file-unreadable", "copy " + path + " into the temp directory");
  return copy;
}

int verify(const Options& options) {
  const std::array subjects{options.run.id || options.run.last, options.all, options.bundle.has_value(),
                            options.proof.has_value(), options.otlp.has_value()};
  const bool travels = options.bundle || options.proof || options.otlp;
  const auto named = std::ranges::count(subjects, true);
  if (named > 1 || (named == 0 && !options.checkpoint) || (travels && options.checkpoint)) {
    throw Error("usage", "it is not clear what to verify",
                "give one of ID, --last, --all, --bundle, --otlp and --proof");
  }
  const AuditStore store(travels ? "" : HostEnv::capture().state_dir());
  KeyRing keys(travels ? "" : store.keys());
  for (const std::string& path : options.public_key_files) keys.pin(PublicKey::load(path));

  if (options.require && options.proof)
    throw Error("usage", "one event cannot show what a run could do", "give --require a bundle");
  Requirement requirement(options.require);
  const auto judge = std::bind_front(&Requirement::judge, &requirement);
  const Fd bundle = options.bundle ? open_bundle(*options.bundle) : Fd();
  const ProvenEvent proven =
      options.proof ? verify_proof(read_file(*options.proof, 2 * kLongestLine), keys) : ProvenEvent{};
  const Verification result = options.proof    ? Verification{.runs = {proven.run}}
                              : options.bundle ? verify_bundle(bundle.get(), keys)
                              : options.otlp ? verify_received(read_file(*options.otlp, kLargestReceived), keys, judge)
                                             : verify_stored(options, store, keys);
  for (const RunCheck& run : options.require && !options.otlp ? result.runs : std::vector<RunCheck>{})
    judge(run, bundle ? bundle.get() : open_path(store.events(run.id), O_RDONLY | O_NONBLOCK).get());
  const bool verified = result.passes(options.accept_sealed);
  const bool passes = verified && requirement.is_met();
  if (options.json) {
    Json json = verification_json(result, passes, keys.has_pins());
    if (options.proof) json["event"] = parse_object(proven.line);
    if (options.require) json["required"] = requirement.json();
    print_json(json);
  } else if (!proven.line.empty()) {
    const EventView event = view_event(proven.line);
    print_finding(fmt::format("event {} of run {}", proven.index, proven.run.id), Finding::intact,
                  fmt::format("{} {} {}", event.time, event.type, event.text));
    print_signers(result, keys.has_pins());
  } else {
    print_verification(result, keys.has_pins());
    if (!verified) print_advice(result, options);
    requirement.print();
  }
  return passes ? 0 : 1;
}

int print_checkpoint(const Options& options) {
  const AuditStore store(HostEnv::capture().state_dir());
  const auto ledger = [&] {
    const LedgerLock lock(store, false);
    return LedgerContents::read(store, KeyRing(store.keys()));
  }();
  if (!ledger.damage.empty()) {
    throw Error("ledger-damaged", "the ledger is damaged: " + ledger.damage, "run `cordon audit repair`", 1);
  }
  if (ledger.is_cut)
    throw Error("ledger-damaged", "a power cut took the ledger's last entries", "run `cordon audit repair`", 1);
  if (!ledger.head) throw Error("no-such-run", "no run has been recorded", "make a run first", 1);
  try {
    sync_ledger(store, SigningKey::load(options.key_file.value_or(store.default_key())));
  } catch (const Error& error) {
    if (options.key_file) throw;
    print_warning(std::string("a power cut could still take this checkpoint back: ") + error.what());
  }
  if (!options.json) {
    print(ledger.head->note);
    return 0;
  }
  const Checkpoint checkpoint = Checkpoint::parse(ledger.head->note);
  print_json({{"origin", checkpoint.origin},
              {"size", checkpoint.size},
              {"root", hex_of(checkpoint.root)},
              {"keyid", ledger.head->key_id},
              {"note", ledger.head->note}});
  return 0;
}

int prove(const Options& options) {
  if (!options.event)
    throw Error("usage", "no event was named", "give --event N; `cordon audit show --events` lists them");
  const AuditStore store(HostEnv::capture().state_dir());
  const std::string id = find_run(store, options.run.wanted(true));
  print_json(parse_object(prove_event(store, id, parse_count("--event", *options.event))));
  return 0;
}

int export_run(const Options& options) {
  const AuditStore store(HostEnv::capture().state_dir());
  const std::string id = find_run(store, options.run.wanted(true));
  if (options.format == "otlp") {
    options.output.write(id, ".otlp.jsonl", [&](const OutputChoice::Writer& write) { export_otlp(store, id, write); });
    return 0;
  }
  if (options.format.value_or("bundle") != "bundle")
    throw Error("usage", "unknown format " + *options.format, "use bundle or otlp");
  if (store.is_running(id)) throw Error("run-is-live", "run " + id + " has not ended", "export it when it has", 1);
  options.output.write(id, ".bundle", [&](const OutputChoice::Writer& write) { export_bundle(store, id, write); });
  return 0;
}

}  // namespace

void define_audit_proving(Command& audit) {
  auto& options = audit.make_state<Options>();
  const auto add = [&](const char* name, const char* summary, int (*action)(const Options&)) -> Command& {
    Command& command = audit.subcommand(name, summary);
    command.action = [&options, action] { return action(options); };
    return command;
  };
  Command& verifying = add("verify", "Check records against their signatures; exit 0 only if all is intact", verify);
  options.run.define(verifying);
  verifying.flag("--all", options.all, "Every run, and the whole ledger");
  verifying.repeated("--public-key-file", "PEM", options.public_key_files, "Accept only this signer (repeatable)");
  verifying.option("--checkpoint", "FILE", options.checkpoint, "Prove that the ledger extends this earlier checkpoint");
  verifying.option("--bundle", "FILE", options.bundle, "Check the output of `audit export`");
  verifying.option("--proof", "FILE", options.proof, "Check the output of `audit prove`");
  verifying.option("--otlp", "FILE", options.otlp, "Check every run in what a collector received, as OTLP JSON");
  verifying.option("--require", "FILE", options.require, "Fail unless each run kept within this managed policy");
  verifying.flag("--accept-sealed", options.accept_sealed, "Pass what was interrupted or damaged, once it is sealed");
  verifying.flag("--json", options.json, "Print JSON");
  verifying.examples = {"cordon audit verify --last",
                        "cordon audit verify --bundle run.bundle --public-key-file key.pub"};

  Command& checkpoint = add("checkpoint", "Print the ledger's signed head, to keep somewhere else", print_checkpoint);
  checkpoint.option("--audit-sign-key", "FILE", options.key_file, "Use this private key, not the default one");
  checkpoint.flag("--json", options.json, "Print JSON");

  Command& proving = add("prove", "Print a proof of one event that discloses no other", prove);
  options.run.define(proving);
  proving.option("--event", "N", options.event, "The event's number, from 0");
  proving.flag("--json", options.json, "Accepted; a proof is always JSON");

  Command& exporting = add("export", "Write a run as one file that verifies on another machine", export_run);
  options.run.define(exporting);
  exporting.option("--format", "NAME", options.format, "bundle (the default), or otlp for OpenTelemetry's JSON");
  options.output.define(exporting, ".bundle");
}

}  // namespace cordon
