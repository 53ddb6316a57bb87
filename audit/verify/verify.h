#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/store.h"

namespace cordon {

// What a check found a run, the ledger or a checkpoint to be.
enum class Finding : std::uint8_t {
  intact,
  running,
  interrupted,  // cut off by a crash, and not yet sealed
  sealed,       // cut off or damaged once, and unchanged since that was signed
  pruned,
  lost,      // a power cut took a part of it
  unlisted,  // signed, but not in the ledger
  missing,
  tampered,
};

std::string_view name_of(Finding finding);

struct RunCheck {
  std::string id;
  Finding finding = Finding::intact;
  std::string detail;
  std::uint64_t event_count = 0;
  std::uint64_t proven_events = 0;  // those that the run itself signed
  std::optional<std::uint64_t> first_bad_event;
  std::optional<int> exit_status;
  std::string key_id;
};

struct LedgerCheck {
  Finding finding = Finding::intact;
  std::string detail;
  std::uint64_t entries = 0;
  Strings unpinned_signers;
};

struct Verification {
  bool whole_history = false;
  std::vector<RunCheck> runs;
  std::optional<LedgerCheck> ledger;
  std::optional<LedgerCheck> checkpoint;

  bool passes(bool accept_sealed) const;
};

struct RunFiles {
  std::string id;
  std::optional<std::string> attestation;
  std::optional<std::string> checkpoint;
  int events = -1;
  std::uint64_t events_offset = 0;
};

// Checks a run's log against its own signatures, in constant memory.
RunCheck check_run(const RunFiles& files, const KeyRing& keys);

struct VerifyRequest {
  enum class Runs : std::uint8_t { none, one, all };

  Runs runs = Runs::one;
  std::optional<std::string> id;    // the last run if empty
  std::optional<std::string> note;  // an earlier checkpoint, which the ledger must extend
};

// Throws Error if the request names no run, or a file cannot be read.
Verification verify_audit(const AuditStore& store, const KeyRing& keys, const VerifyRequest& request);

}  // namespace cordon
