#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "audit/anchor.h"
#include "audit/attestation.h"
#include "audit/ledger_head.h"
#include "audit/store.h"
#include "base/fd.h"

namespace cordon {

// Held by whoever reads or changes the ledger. Throws Error if another holder keeps it for long.
class LedgerLock {
 public:
  LedgerLock(const AuditStore& store, bool exclusive);
  LedgerLock(const LedgerLock&) = delete;
  LedgerLock& operator=(const LedgerLock&) = delete;
  ~LedgerLock();

 private:
  Fd directory_;
};

struct LedgerRun {
  std::uint64_t index = 0;
  std::string attestation_sha256;
};

// The whole ledger, read and checked against its head.
struct LedgerContents {
  std::optional<LedgerHead> head;
  std::string damage;        // the first fault; empty if the ledger is what its head signs
  bool uncommitted = false;  // a writer died between its entry and the head; the next one drops that entry
  std::map<std::string, LedgerRun> runs;
  std::set<std::string> pruned;
  std::set<std::string> lost;
  bool has_gap = false;                         // an earlier power cut took entries whose runs left no trace
  std::set<std::string> signers;                // of every head that this segment has had
  Strings earlier_damage;                       // why each earlier segment was set aside
  std::map<std::string, std::string> evidence;  // the files of those segments, with their digests

  // Set from a restart until the next writer has looked at what lies beyond it.
  std::optional<Anchor> restart;
  // The entries beyond the anchor, or their head, did not reach the disk. `head` is then the anchor's, with no note.
  bool is_cut = false;
  std::optional<std::uint64_t> entries_cut;  // known if the head did

  // Whether a power cut may have taken a part of this run.
  bool may_have_lost(const std::string& id) const;

  // The caller holds the lock. Throws Error if a file cannot be read, which is no damage.
  static LedgerContents read(const AuditStore& store, const KeyRing& keys);
  // Whatever can still be read of a damaged segment. Nothing in it is proven.
  static LedgerContents salvage(const std::string& path);
};

// The paths of the segments that were set aside as damaged.
Strings damaged_segments(const AuditStore& store);

// A head whose signature has been checked, and the file that it came from.
struct VerifiedHead {
  std::string file;
  LedgerHead head;

  // Needs no lock, so a run can do this while its command works. Empty if the head is not sound.
  static std::optional<VerifiedHead> read(const AuditStore& store, const SigningKey& key);
};

// Appends to the ledger, at a cost that does not grow with it. Holds the lock while it lives. Throws Error.
class LedgerWriter {
 public:
  // A damaged ledger is set aside, and a new segment begun. Unless `thorough`, the entries are read only if the
  // file has changed since its head was written.
  LedgerWriter(const AuditStore& store, const SigningKey& key, bool thorough, std::optional<VerifiedHead> known = {});

  void enter_run(const Attestation& run, std::string_view envelope);
  void enter_pruned(const Strings& ids);
  void enter_lost(const Strings& ids);
  // Brings the ledger and its runs to the disk, and moves the anchor. After a restart the anchor stays until the caller
  // has `entered_losses`.
  void sync(bool entered_losses = false) const;
  const Strings& warnings() const { return warnings_; }

 private:
  void open_files();
  LedgerContents load_head(bool thorough, std::optional<VerifiedHead> known);
  void continue_after_cut(const LedgerContents& contents);
  void enter_ids(const char* type, const Strings& ids);
  void set_aside();
  void link_to_evidence(const std::string& damage);
  void append(Event entry);

  const AuditStore& store_;
  const SigningKey& key_;
  LedgerLock lock_;
  Fd ledger_;
  Fd head_file_;
  LedgerHead head_;
  Strings warnings_;
};

}  // namespace cordon
