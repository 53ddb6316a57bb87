#pragma once

#include <optional>
#include <string>

#include "audit/merkle.h"
#include "audit/store.h"

// A sync takes longer than a short run does, so the latest records may be in memory only. The anchor says where they
// begin. After a restart, and only then, what is missing beyond it was lost and not tampered with.
namespace cordon {

// The file `ledger.synced`: this much of the ledger is on the disk, with the files of the runs that it lists.
// It is signed, but not as a head is, so it cannot be used to roll the ledger back.
struct Anchor {
  std::string boot;  // in which whatever lies beyond it was written
  std::string origin;
  std::uint64_t size = 0;
  std::uint64_t bytes = 0;
  Hash root{};
  std::string head_key_id;
  std::string key_id;

  // These throw Error. The first checks no signature, since every run asks.
  static bool is_of_this_boot(const AuditStore& store);
  // Empty unless a key of the ring signed it.
  static std::optional<Anchor> read(const AuditStore& store, const KeyRing& keys);
  void write(const AuditStore& store, const SigningKey& key) const;
};

// Whether a run's files look as a power cut leaves them: missing, cut short, or with zeros. Throws Error.
bool shows_loss(const AuditStore& store, const KeyRing& keys, const std::string& id, bool is_listed);

// Brings the runs that the ledger lists from this byte on to the disk. Throws Error.
void sync_listed_runs(const AuditStore& store, std::uint64_t from_byte);

}  // namespace cordon
