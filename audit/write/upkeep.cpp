#include "audit/write/upkeep.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "audit/disk.h"
#include "audit/encoding.h"
#include "audit/ledger.h"
#include "base/error.h"
#include "base/file.h"

namespace cordon {
namespace {

// The directory is looked for first: a run takes its lock before it makes one.
bool is_abandoned(const AuditStore& store, const std::string& id) {
  return is_directory(store.run(id)) && !store.is_running(id);
}

// The policy was written by dump(), which gives the same bytes again.
std::string policy_digest_of(std::string_view line) {
  const auto event = parse_object(line);
  return event.contains("policy") ? sha256_hex(member(event, "policy").dump()) : "";
}

// Signs the files as they are. The run's own checkpoint stays, so a seal hides no earlier tampering.
void seal(const AuditStore& store, const SigningKey& key, const std::string& id) {
  if (!exists(store.events(id)) && ::link(store.open_run(id).c_str(), store.events(id).c_str()) != 0) {
    replace_file(store.events(id), "");
  }
  Attestation run{.session_id = id, .state = RunState::interrupted};
  const Fd events = open_stored(store.events(id));
  if (!events) throw_errno("file-unreadable", "read " + store.events(id));
  const ChainScan scan = scan_chain(events.get(), 0, [&](const Chain& chain, std::string_view line) {
    if (chain.tree.size() == 2) run.policy_sha256 = policy_digest_of(line);
  });
  run.event_count = scan.chain.tree.size();
  run.merkle_root = scan.chain.tree.root();
  run.torn_sha256 = scan.torn_sha256;
  if (const auto checkpoint = read_stored(store.checkpoint(id), kLargestAttestation)) {
    run.checkpoint_sha256 = sha256_hex(*checkpoint);
  }
  replace_file(store.attestation(id), sign_attestation(run, key));
}

Strings find_lost_runs(const AuditStore& store, const KeyRing& keys, const LedgerContents& ledger,
                       const Strings& stored) {
  std::set<std::string> ids(stored.begin(), stored.end());
  for (const auto& entry : ledger.runs) ids.insert(entry.first);
  std::erase_if(ids, [&](const std::string& id) {
    return !ledger.may_have_lost(id) || store.is_running(id) || !shows_loss(store, keys, id, ledger.runs.contains(id));
  });
  return {ids.begin(), ids.end()};
}

Repairs close_runs(const AuditStore& store, const SigningKey& key, Strings ids) {
  store.remember(key.public_key());
  LedgerWriter writer(store, key, true);
  const KeyRing keys(store.keys());
  LedgerContents ledger = LedgerContents::read(store, keys);
  Repairs repairs{.warnings = writer.warnings()};
  if (ledger.restart) {
    ids = store.run_ids();
    repairs.lost = find_lost_runs(store, keys, ledger, ids);
    writer.enter_lost(repairs.lost);
    ledger.lost.insert(repairs.lost.begin(), repairs.lost.end());
  }
  for (const std::string& id : ids) {
    if (!is_abandoned(store, id)) continue;
    try {
      if (!ledger.runs.contains(id) && !ledger.pruned.contains(id) && !ledger.lost.contains(id)) {
        const bool was_signed = exists(store.attestation(id));
        if (!was_signed) seal(store, key, id);
        const std::string envelope = read_file(store.attestation(id), kLargestAttestation);
        const Attestation run = open_attestation(envelope, keys);
        if (run.session_id != id) throw Error("bad-attestation", "belongs to another run", "");
        if (run.state == RunState::finished) ::unlink(store.checkpoint(id).c_str());
        writer.enter_run(run, envelope);
        (was_signed ? repairs.entered : repairs.sealed).push_back(id);
      }
      ::unlink(store.open_run(id).c_str());
    } catch (const Error& error) {
      if (ledger.restart && is_read_error(error)) throw;  // the anchor must wait for this run
      repairs.complete = false;
      const bool for_good = error.code() == "bad-attestation";
      if (for_good) ::unlink(store.open_run(id).c_str());
      repairs.warnings.push_back("run " + id + " stays out of the ledger: " + (for_good ? "its attestation " : "") +
                                 error.what());
    }
  }
  if (!Anchor::is_of_this_boot(store)) writer.sync(true);
  return repairs;
}

// A run that died before it made its directory had not started its command.
void drop_if_stillborn(const AuditStore& store, const std::string& id) {
  constexpr time_t kGraceSeconds = 60;
  const auto status = link_status_of(store.open_run(id));
  if (status && status->st_mtime + kGraceSeconds < ::time(nullptr) && !exists(store.run(id)) && !store.is_running(id)) {
    ::unlink(store.open_run(id).c_str());
  }
}

bool lacks_room(const AuditStore& store, std::size_t bytes) {
  const Fd probe = open_path(store.directory(), O_WRONLY | O_TMPFILE, 0600);
  const int error = probe ? ::posix_fallocate(probe.get(), 0, static_cast<off_t>(bytes)) : errno;
  return error == ENOSPC || error == EDQUOT;
}

void remove_run(const AuditStore& store, const std::string& id) {
  ::unlink(store.open_run(id).c_str());
  if (!remove_tree(store.run(id))) throw_errno("audit-unwritable", "remove " + store.run(id));
}

}  // namespace

Repairs close_abandoned_runs(const AuditStore& store, const SigningKey& key) {
  Strings ids;
  for (const std::string& id : list_directory(store.open_runs())) {
    if (!is_run_id(id) || store.is_running(id)) continue;
    drop_if_stillborn(store, id);
    // A run that has just ended drops this name before its lock.
    if (is_abandoned(store, id) && exists(store.open_run(id))) ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids.empty() && Anchor::is_of_this_boot(store) ? Repairs{} : close_runs(store, key, ids);
}

Repairs repair_audit(const AuditStore& store, const SigningKey& key) {
  make_directories(store.directory());
  return close_runs(store, key, store.run_ids());
}

void sync_ledger(const AuditStore& store, const SigningKey& key) {
  store.remember(key.public_key());
  if (!Anchor::is_of_this_boot(store)) close_runs(store, key, {});
  LedgerWriter(store, key, false).sync();
}

Strings prune_runs(const AuditStore& store, const SigningKey& key, const Strings& ids) {
  constexpr std::size_t kRoom = 32768;
  constexpr std::size_t kRoomForEach = 128;
  for (auto id = ids.begin(); id != ids.end() && lacks_room(store, kRoom + kRoomForEach * ids.size()); ++id)
    remove_run(store, *id);
  store.remember(key.public_key());
  LedgerWriter writer(store, key, true);
  writer.enter_pruned(ids);
  writer.sync();
  for (const std::string& id : ids) remove_run(store, id);
  return writer.warnings();
}

}  // namespace cordon
