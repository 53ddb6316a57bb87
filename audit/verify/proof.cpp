#include "audit/verify/proof.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/disk.h"
#include "audit/encoding.h"
#include "audit/ledger.h"
#include "base/error.h"
#include "base/file.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kProofFormat = "cordon-audit-proof";
constexpr std::string_view kBundleFormat = "cordon-audit-bundle";

// A line of a log, and the way from it to the log's root.
struct Inclusion {
  std::uint64_t index = 0;
  std::string line;
  std::vector<Hash> path;

  static Inclusion of(const std::string& log, std::uint64_t index, std::uint64_t size) {
    Inclusion inclusion{.index = index};
    PathBuilder builder(index, size);
    scan_chain(open_path(log, O_RDONLY | O_NONBLOCK).get(), 0, [&](const Chain& chain, std::string_view text) {
      builder.append(chain.last);
      if (chain.tree.size() == index + 1) inclusion.line = text;
    });
    inclusion.path = builder.path();
    return inclusion;
  }

  static Inclusion parse(const Json& json) {
    Inclusion inclusion{static_cast<std::uint64_t>(number_member(json, "index")), text_member(json, "line"), {}};
    for (const std::string& hex : list_member(json, "path")) {
      inclusion.path.push_back(hash_from(from_hex(hex)).value_or(Hash{}));
    }
    return inclusion;
  }

  std::string serialise() const {
    Strings hashes;
    for (const Hash& hash : path) hashes.push_back("\"" + hex_of(hash) + "\"");
    return fmt::format(R"("index":{},"line":{},"path":[{}])", index, quote_bytes(line), join(hashes, ","));
  }

  bool leads_to(const Hash& root, std::uint64_t size) const {
    return root_from_path(leaf_hash(line), index, size, path) == root;
  }
};

struct Bundle {
  RunFiles run;
  std::map<std::string, PublicKey> keys;
  std::string ledger_note;  // empty if the ledger does not list the run
  std::string ledger_key_id;
  Inclusion ledger_entry;

  std::string header() const {
    const auto optional = [](const std::optional<std::string>& text) { return text ? quote_bytes(*text) : "null"; };
    Strings pems;
    for (const auto& [id, key] : keys) pems.push_back(fmt::format(R"("{}":{})", id, quote_bytes(key.pem())));
    const std::string ledger = ledger_note.empty()
                                   ? "null"
                                   : fmt::format(R"({{"checkpoint":{},"keyid":{},{}}})", quote_bytes(ledger_note),
                                                 quote_bytes(ledger_key_id), ledger_entry.serialise());
    return fmt::format(
        R"({{"format":"{}","version":1,"session_id":{},"attestation":{},"checkpoint":{},"keys":{{{}}},"ledger":{}}})",
        kBundleFormat, quote_bytes(run.id), optional(run.attestation), optional(run.checkpoint), join(pems, ","),
        ledger);
  }

  static Bundle parse(const Json& json) {
    const Json& ledger = member(json, "ledger");
    Bundle bundle{.run = {text_member(json, "session_id"), bytes_from_json(member(json, "attestation")),
                          bytes_from_json(member(json, "checkpoint"))},
                  .ledger_note = text_member(ledger, "checkpoint"),
                  .ledger_key_id = text_member(ledger, "keyid"),
                  .ledger_entry = Inclusion::parse(ledger)};
    for (const Json& pem : member(json, "keys")) {
      if (const auto key = PublicKey::from_pem(bytes_from_json(pem).value_or(""))) bundle.keys.emplace(key->id(), *key);
    }
    return bundle;
  }
};

LedgerCheck check_listing(const Bundle& bundle, const KeyRing& keys) {
  try {
    const Checkpoint checkpoint = Checkpoint::parse(bundle.ledger_note);
    if (!checkpoint.is_signed_by(known_signer(keys, bundle.ledger_key_id))) {
      return {Finding::tampered, "its head has a bad signature"};
    }
    const std::string listed = text_member(parse_object(bundle.ledger_entry.line), "attestation_sha256");
    if (!bundle.ledger_entry.leads_to(checkpoint.root, checkpoint.size) ||
        listed != sha256_hex(bundle.run.attestation.value_or(""))) {
      return {Finding::tampered, "its head does not cover this run"};
    }
    LedgerCheck check{.entries = checkpoint.size};
    if (!keys.accepts(bundle.ledger_key_id)) check.unpinned_signers = {bundle.ledger_key_id};
    return check;
  } catch (const Error& error) {
    return {Finding::tampered, std::string("its head ") + error.what()};
  }
}

std::string format_fault(const Json& json, std::string_view format) {
  if (text_member(json, "format") != format) return fmt::format("the file is not a {}", format);
  return number_member(json, "version") == 1 ? "" : "the file is of a version that this cordon cannot read";
}

}  // namespace

std::string prove_event(const AuditStore& store, const std::string& id, std::uint64_t index) {
  const KeyRing keys(store.keys());
  const Fd events = open_stored(store.events(id));
  RunFiles files{
      .id = id, .checkpoint = read_stored(store.checkpoint(id), kLargestAttestation), .events = events.get()};
  files.attestation = read_stored(store.attestation(id), kLargestAttestation);
  const RunCheck check = check_run(files, keys);
  if (check.finding == Finding::tampered) {
    throw Error("audit-tampered", "run " + id + " does not verify: " + check.detail, "see `cordon audit verify`", 1);
  }
  if (index >= check.proven_events) {
    throw Error("no-such-event",
                fmt::format("run {} has {}, numbered from 0", id, counted(check.proven_events, "signed event")),
                "see `cordon audit show " + id + " --events`", 1);
  }
  const std::string& envelope = check.finding == Finding::intact ? *files.attestation : *files.checkpoint;
  const std::string signer = unverified_signer(envelope);
  return fmt::format(R"({{"format":"{}","version":1,{},"attestation":{},"public_key":{}}}{})", kProofFormat,
                     Inclusion::of(store.events(id), index, check.proven_events).serialise(), quote_bytes(envelope),
                     quote_bytes(known_signer(keys, signer).pem()), '\n');
}

ProvenEvent verify_proof(std::string_view proof, KeyRing keys) {
  const Json json = parse_object(proof);
  const auto refused = [](std::string id, std::string detail) {
    return ProvenEvent{.run = {std::move(id), Finding::tampered, std::move(detail)}};
  };
  if (std::string fault = format_fault(json, kProofFormat); !fault.empty()) return refused("", std::move(fault));
  if (const auto key = PublicKey::from_pem(text_member(json, "public_key"))) keys.add(*key);
  Attestation run;
  try {
    run = open_attestation(text_member(json, "attestation"), keys);
  } catch (const Error& error) {
    return refused("", std::string("the attestation ") + error.what());
  }
  const Inclusion inclusion = Inclusion::parse(json);
  if (run.state == RunState::interrupted || !inclusion.leads_to(run.merkle_root, run.event_count)) {
    return refused(run.session_id, "the run's signature does not cover this event");
  }
  return {.run = {.id = run.session_id,
                  .event_count = run.event_count,
                  .proven_events = 1,
                  .exit_status = run.exit_status,
                  .key_id = run.key_id},
          .index = inclusion.index,
          .line = inclusion.line};
}

void export_bundle(const AuditStore& store, const std::string& id, const std::function<void(std::string_view)>& write) {
  const KeyRing keys(store.keys());
  if (verify_audit(store, keys, {.id = id}).runs.at(0).finding == Finding::lost) {
    throw Error("audit-lost", "a power cut took a part of the record of run " + id,
                "`cordon audit show` prints what is left", 1);
  }
  Bundle bundle{.run = {id, read_stored(store.attestation(id), kLargestAttestation),
                        read_stored(store.checkpoint(id), kLargestAttestation)}};
  {
    const LedgerLock lock(store, false);
    const LedgerContents ledger = LedgerContents::read(store, keys);
    if (const auto entry = ledger.runs.find(id);
        ledger.damage.empty() && !ledger.is_cut && entry != ledger.runs.end()) {
      bundle.ledger_note = ledger.head->note;
      bundle.ledger_key_id = ledger.head->key_id;
      bundle.ledger_entry = Inclusion::of(store.ledger(), entry->second.index, ledger.head->chain.tree.size());
    }
  }
  for (const std::string& signer : {unverified_signer(bundle.run.attestation.value_or("")),
                                    unverified_signer(bundle.run.checkpoint.value_or("")), bundle.ledger_key_id}) {
    if (const PublicKey* key = keys.find(signer)) bundle.keys.emplace(signer, *key);
  }
  const Fd events = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
  if (!events) throw_errno("file-unreadable", "read " + store.events(id));
  std::string pending = bundle.header() + "\n";
  LineReader reader(events.get());
  while (const auto line = reader.next()) {
    pending.append(*line).append("\n");
    if (pending.size() < 65536) continue;
    write(pending);
    pending.clear();
  }
  write(pending.append(reader.rest()));
}

Verification verify_bundle(int fd, KeyRing keys) {
  LineReader reader(fd);
  const std::string header(reader.next().value_or(""));
  const Json json = parse_object(header);
  if (json.is_object() && (header.starts_with("\xef\xbb\xbf") || header.ends_with('\r'))) {
    throw Error("bundle-converted",
                "the bundle has gained a byte-order mark or CRLF line ends, and its bytes are signed",
                "copy it again as a binary file, or undo that with dos2unix", 1);
  }
  Bundle bundle = Bundle::parse(json);
  std::string fault = format_fault(json, kBundleFormat);
  if (fault.empty() && bundle.header() != header) fault = "the bundle's first line was edited";
  if (!fault.empty()) return {.runs = {{bundle.run.id, Finding::tampered, fault}}};
  for (const auto& entry : bundle.keys) keys.add(entry.second);
  bundle.run.events = fd;
  bundle.run.events_offset = reader.offset();
  Verification result{.runs = {check_run(bundle.run, keys)}};
  if (!bundle.ledger_note.empty()) result.ledger = check_listing(bundle, keys);
  return result;
}

}  // namespace cordon
