#include "audit/verify/verify.h"

#include <algorithm>

#include <fmt/format.h>

#include "audit/disk.h"
#include "audit/ledger.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

struct Fault {
  std::string detail;
  std::optional<std::uint64_t> event;
};

Attestation open_for_run(const std::string& envelope, const KeyRing& keys, const std::string& id, bool is_checkpoint) {
  const std::string name = is_checkpoint ? "the checkpoint " : "the attestation ";
  Attestation signed_run;
  try {
    signed_run = open_attestation(envelope, keys);
  } catch (const Error& error) {
    if (is_read_error(error)) throw;
    throw Error(error.code(), name + error.what(), "");
  }
  if (signed_run.session_id != id) throw Error("bad-attestation", name + "belongs to run " + signed_run.session_id, "");
  if ((signed_run.state == RunState::running) != is_checkpoint) {
    throw Error("bad-attestation", name + "was swapped with another of the run's signatures", "");
  }
  return signed_run;
}

// `root` is the log's at the signed size.
std::optional<Fault> compare_prefix(const Attestation& signed_run, std::uint64_t found, const Hash& root) {
  if (found < signed_run.event_count) {
    return Fault{fmt::format("the log is cut off at event {}, but {} were signed", found, signed_run.event_count),
                 found};
  }
  if (root == signed_run.merkle_root) return std::nullopt;
  const std::uint64_t last = std::max<std::uint64_t>(signed_run.event_count, 1) - 1;
  return Fault{fmt::format("event {} was edited, or the log up to it was rewritten", last), last};
}

std::optional<Fault> find_fault(const ChainScan& scan, const std::optional<Attestation>& final,
                                const std::optional<Attestation>& checkpoint,
                                const std::map<std::uint64_t, Hash>& roots) {
  const std::uint64_t found = scan.chain.tree.size();
  if (const auto& bad = scan.first_break) return Fault{fmt::format("event {} {}", bad->index, bad->what), bad->index};
  for (const auto* signed_run : {&checkpoint, &final}) {
    if (!*signed_run) continue;
    if (auto fault = compare_prefix(**signed_run, found, roots.at((*signed_run)->event_count))) return fault;
  }
  if (final && (found > final->event_count || scan.torn_sha256 != final->torn_sha256)) {
    return Fault{fmt::format("event {} was added after the signing", final->event_count), final->event_count};
  }
  return std::nullopt;
}

std::string extent_of_proof(const RunCheck& check) {
  if (check.proven_events == 0) return fmt::format("no checkpoint proves any of its {} events", check.event_count);
  return fmt::format("its last checkpoint proves {} of {} events", check.proven_events, check.event_count);
}

RunCheck check_signed_files(const RunFiles& files, const KeyRing& keys) {
  std::optional<Attestation> final;
  std::optional<Attestation> checkpoint;
  if (files.attestation) final = open_for_run(*files.attestation, keys, files.id, false);
  if (files.checkpoint) checkpoint = open_for_run(*files.checkpoint, keys, files.id, true);
  const bool is_sealed = final && final->state == RunState::interrupted;
  if (is_sealed && final->checkpoint_sha256 != (files.checkpoint ? sha256_hex(*files.checkpoint) : "")) {
    throw Error("bad-attestation", "the checkpoint is not the one that was sealed", "");
  }

  const std::uint64_t final_count = final ? final->event_count : 0;
  const std::uint64_t checkpoint_count = checkpoint ? checkpoint->event_count : 0;
  std::map<std::uint64_t, Hash> roots;
  roots[final_count] = roots[checkpoint_count] = MerkleTree().root();
  const ChainScan scan = scan_chain(files.events, files.events_offset, [&](const Chain& chain, std::string_view) {
    const std::uint64_t size = chain.tree.size();
    if (size == final_count || size == checkpoint_count) roots[size] = chain.tree.root();
  });

  RunCheck check{.id = files.id, .event_count = scan.chain.tree.size()};
  if (final || checkpoint) check.key_id = (checkpoint ? checkpoint : final)->key_id;
  if (const auto fault = find_fault(scan, final, checkpoint, roots)) {
    check.finding = Finding::tampered;
    check.detail = fault->detail;
    check.first_bad_event = fault->event;
  } else if (final && !is_sealed) {
    check.proven_events = final_count;
    check.exit_status = final->exit_status;
  } else {
    check.proven_events = checkpoint_count;
    check.finding = is_sealed ? Finding::sealed : Finding::interrupted;
    check.detail = (is_sealed ? "interrupted, and unchanged since it was sealed; " : "") + extent_of_proof(check);
  }
  return check;
}

void set_finding(RunCheck& check, Finding finding, std::string detail) {
  check.finding = finding;
  check.detail = std::move(detail);
}

RunCheck check_stored_run(const AuditStore& store, const KeyRing& keys, const LedgerContents& ledger,
                          const std::string& id, bool was_running) {
  if (ledger.pruned.contains(id)) return {id, Finding::pruned, "removed by `cordon audit cleanup`"};
  const bool is_unsynced = !was_running && ledger.may_have_lost(id);
  if (ledger.lost.contains(id) || (is_unsynced && shows_loss(store, keys, id, ledger.runs.contains(id))))
    return {id, Finding::lost, "the machine went down before all of its record had reached the disk"};
  if (!exists(store.run(id))) return {id, Finding::missing, "the ledger lists it, but it was deleted"};
  const Fd events = open_stored(store.events(id));
  // In the order that a live run, which writes them the other way round, cannot confuse.
  RunFiles files{
      .id = id, .checkpoint = read_stored(store.checkpoint(id), kLargestAttestation), .events = events.get()};
  files.attestation = read_stored(store.attestation(id), kLargestAttestation);
  RunCheck check = check_run(files, keys);
  if (check.finding == Finding::tampered) return check;

  if (const auto entry = ledger.runs.find(id); entry != ledger.runs.end()) {
    if (!files.attestation) {
      set_finding(check, Finding::tampered, "its attestation was removed");
    } else if (sha256_hex(*files.attestation) != entry->second.attestation_sha256) {
      set_finding(check, Finding::tampered, "its attestation is not the one that the ledger lists");
    }
  } else if (was_running) {
    set_finding(check, Finding::running, extent_of_proof(check));
  } else if (files.attestation && (is_unsynced || exists(store.open_run(id)))) {
    set_finding(check, Finding::interrupted, "signed, but not yet entered in the ledger");
  } else if (files.attestation) {
    set_finding(check, Finding::unlisted, "its signature is good, but the ledger does not list it");
  }
  return check;
}

std::string changed_evidence(const AuditStore& store, const LedgerContents& ledger) {
  for (const auto& [name, digest] : ledger.evidence) {
    const Fd file = open_stored(join_path(store.directory(), base_name(name)));
    if (file_sha256_hex(file.get()) != digest) return name;
  }
  return "";
}

LedgerCheck check_ledger(const AuditStore& store, const KeyRing& keys, const LedgerContents& ledger,
                         bool whole_history) {
  LedgerCheck check{.entries = ledger.head ? ledger.head->chain.tree.size() : 0};
  std::ranges::copy_if(ledger.signers, std::back_inserter(check.unpinned_signers),
                       [&](const std::string& id) { return !keys.accepts(id); });
  const auto found = [&](Finding finding, std::string detail) {
    check.finding = finding;
    check.detail = std::move(detail);
    return check;
  };
  if (!ledger.damage.empty()) return found(Finding::tampered, ledger.damage);
  if (ledger.is_cut)
    return found(Finding::interrupted, "the machine went down before its last entries had reached the disk");
  if (!whole_history) return check;
  if (!check.unpinned_signers.empty()) {
    return found(Finding::tampered,
                 "signed by key " + short_key_id(check.unpinned_signers[0]) + ", which is not pinned");
  }
  if (const std::string name = changed_evidence(store, ledger); !name.empty()) {
    return found(Finding::tampered, "the evidence " + name + " was changed or removed");
  }
  if (ledger.uncommitted) return found(Finding::interrupted, "its last entry was never signed");
  if (!ledger.earlier_damage.empty()) {
    return found(Finding::sealed, "it continues a damaged segment, in which " + ledger.earlier_damage.back());
  }
  if (ledger.has_gap) return found(Finding::sealed, "a power cut once took entries whose runs left no trace");
  if (!damaged_segments(store).empty()) return found(Finding::interrupted, "a damaged segment is not linked to it");
  return check;
}

bool starts_with_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  bool matches = false;
  scan_chain(open_stored(path).get(), 0, [&](const Chain& chain, std::string_view) {
    if (chain.tree.size() == checkpoint.size) matches = chain.tree.root() == checkpoint.root;
  });
  return matches;
}

LedgerCheck check_extension(const AuditStore& store, const KeyRing& keys, const LedgerContents& ledger,
                            std::string note) {
  std::erase(note, '\r');
  if (note.starts_with("\xef\xbb\xbf")) note.erase(0, 3);
  Checkpoint checkpoint;
  try {
    checkpoint = Checkpoint::parse(std::string(trim(note)) + "\n");
  } catch (const Error& error) {
    throw Error(error.code(), std::string("the file given to --checkpoint ") + error.what(), error.remedy(), 1);
  }
  if (std::ranges::none_of(keys.accepted(), [&](const PublicKey& key) { return checkpoint.is_signed_by(key); })) {
    return {Finding::tampered, keys.has_pins() ? "no pinned key signed it" : "no known key signed it", checkpoint.size};
  }
  const std::uint64_t size = ledger.head ? ledger.head->chain.tree.size() : 0;
  if (checkpoint.size <= size && starts_with_checkpoint(store.ledger(), checkpoint)) {
    return {Finding::intact, "the ledger extends it", checkpoint.size};
  }
  for (const std::string& path : damaged_segments(store)) {
    if (starts_with_checkpoint(path, checkpoint)) {
      return {Finding::sealed, "a damaged segment of the ledger extends it", checkpoint.size};
    }
  }
  return {Finding::tampered,
          checkpoint.size > size ? fmt::format("the ledger has only {}: it was rolled back or replaced", size)
                                 : "the ledger does not extend it: history was rewritten, or this is another ledger",
          checkpoint.size};
}

Strings every_run(const AuditStore& store, const LedgerContents& ledger, const Strings& stored) {
  std::set<std::string> ids(stored.begin(), stored.end());
  const std::set<std::string> on_disk = ids;
  std::set<std::string> pruned = ledger.pruned;
  ids.insert(ledger.lost.begin(), ledger.lost.end());
  for (const auto& entry : ledger.runs) ids.insert(entry.first);
  for (const std::string& path : damaged_segments(store)) {
    LedgerContents segment = LedgerContents::salvage(path);
    for (const auto& entry : segment.runs) ids.insert(entry.first);
    pruned.merge(segment.pruned);
  }
  // What this segment lists is pruned only by this segment's word.
  std::erase_if(ids, [&](const std::string& id) {
    return ledger.pruned.contains(id) || (pruned.contains(id) && !ledger.runs.contains(id) && !on_disk.contains(id));
  });
  return store.in_order({ids.begin(), ids.end()});
}

}  // namespace

std::string_view name_of(Finding finding) {
  constexpr std::array<std::string_view, 9> kNames{"intact", "running",  "interrupted", "sealed",  "pruned",
                                                   "lost",   "unlisted", "missing",     "tampered"};
  return kNames.at(static_cast<std::size_t>(finding));
}

bool Verification::passes(bool accept_sealed) const {
  const auto good = [&](Finding finding) {
    return finding == Finding::intact || (finding == Finding::sealed && accept_sealed) ||
           (finding == Finding::running && whole_history);
  };
  return std::ranges::all_of(runs, good, &RunCheck::finding) && (!ledger || good(ledger->finding)) &&
         (!checkpoint || good(checkpoint->finding));
}

RunCheck check_run(const RunFiles& files, const KeyRing& keys) {
  try {
    return check_signed_files(files, keys);
  } catch (const Error& error) {
    if (is_read_error(error)) throw;
    return {files.id, Finding::tampered, error.what()};
  }
}

Verification verify_audit(const AuditStore& store, const KeyRing& keys, const VerifyRequest& request) {
  using Runs = VerifyRequest::Runs;
  Verification result{.whole_history = request.runs != Runs::one};
  // Directories, then locks, then the ledger: a run that ends meanwhile is seen as running or as listed.
  const Strings stored = store.run_ids();
  Strings running = list_directory(store.open_runs());
  std::erase_if(running, [&](const std::string& id) { return !store.is_running(id); });
  LedgerContents ledger;
  {
    const LedgerLock lock(store, false);
    ledger = LedgerContents::read(store, keys);
    result.ledger = check_ledger(store, keys, ledger, result.whole_history);
    if (request.note) result.checkpoint = check_extension(store, keys, ledger, *request.note);
  }
  Strings ids = request.runs == Runs::none ? Strings{} : every_run(store, ledger, stored);
  if (request.runs == Runs::one) {
    const bool pruned = request.id && ledger.pruned.contains(*request.id);
    ids = {pruned ? *request.id : choose_run(ids, request.id, "cordon audit list")};
  }
  for (const std::string& id : ids) {
    result.runs.push_back(check_stored_run(store, keys, ledger, id, std::ranges::count(running, id) > 0));
  }
  return result;
}

}  // namespace cordon
