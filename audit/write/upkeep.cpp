#include "audit/write/upkeep.h"

#include <nlohmann/json.hpp>

#include <algorithm>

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
  const Fd events = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
  if (!events) throw_errno("file-unreadable", "read " + store.events(id));
  const ChainScan scan = scan_chain(events.get(), 0, [&](const Chain& chain, std::string_view line) {
    if (chain.tree.size() == 2) run.policy_sha256 = policy_digest_of(line);
  });
  run.event_count = scan.chain.tree.size();
  run.merkle_root = scan.chain.tree.root();
  run.torn_sha256 = scan.torn_sha256;
  if (const auto checkpoint = try_read_file(store.checkpoint(id), kLargestAttestation)) {
    run.checkpoint_sha256 = sha256_hex(*checkpoint);
  }
  replace_file(store.attestation(id), sign_attestation(run, key));
}

Repairs close_runs(const AuditStore& store, const SigningKey& key, const Strings& ids) {
  store.remember(key.public_key());
  LedgerWriter writer(store, key, true);
  const KeyRing keys(store.keys());
  const LedgerContents ledger = LedgerContents::read(store, keys);
  Repairs repairs{.warnings = writer.warnings()};
  for (const std::string& id : ids) {
    if (!is_abandoned(store, id)) continue;
    try {
      if (!ledger.runs.contains(id) && !ledger.pruned.contains(id)) {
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
      repairs.complete = false;
      const bool for_good = error.code() == "bad-attestation";
      if (for_good) ::unlink(store.open_run(id).c_str());
      repairs.warnings.push_back("run " + id + " stays out of the ledger: " + (for_good ? "its attestation " : "") +
                                 error.what());
    }
  }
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
  return ids.empty() ? Repairs{} : close_runs(store, key, ids);
}

Repairs repair_audit(const AuditStore& store, const SigningKey& key) {
  make_directories(store.directory());
  return close_runs(store, key, store.run_ids());
}

Strings prune_runs(const AuditStore& store, const SigningKey& key, const Strings& ids) {
  store.remember(key.public_key());
  LedgerWriter writer(store, key, true);
  writer.enter_pruned(ids);
  writer.sync();
  for (const std::string& id : ids) {
    ::unlink(store.open_run(id).c_str());
    if (!remove_tree(store.run(id))) throw_errno("audit-unwritable", "remove " + store.run(id));
  }
  return writer.warnings();
}

}  // namespace cordon
