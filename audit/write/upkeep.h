#pragma once

#include <string>

#include "audit/store.h"

namespace cordon {

struct Repairs {
  Strings sealed;   // interrupted runs that are now signed as such
  Strings entered;  // signed runs that the ledger lacked
  Strings lost;     // runs of which a power cut took a part
  Strings warnings;
  bool complete = true;
};

// Closes the records of runs whose supervisor died, and once after each restart enters what a power cut took.
// Costs nothing but a look at the live runs when there are none.
// All of these throw Error.
Repairs close_abandoned_runs(const AuditStore& store, const SigningKey& key);

// Also reads the whole ledger, continues it if it is damaged, and enters every run that it lacks.
Repairs repair_audit(const AuditStore& store, const SigningKey& key);

// So that no power cut can take back what the ledger holds now.
void sync_ledger(const AuditStore& store, const SigningKey& key);

// Enters the removal in the ledger, then removes the runs. On a full disk the first few go beforehand.
// Returns warnings.
Strings prune_runs(const AuditStore& store, const SigningKey& key, const Strings& ids);

}  // namespace cordon
