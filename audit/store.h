#pragma once

#include <functional>
#include <optional>
#include <string>

#include "audit/keys.h"

namespace cordon {

// Sorts by start time, and is fit for a file name.
std::string new_run_id();

// Where the audit files lie under the state directory.
class AuditStore {
 public:
  explicit AuditStore(std::string state_dir) : state_(std::move(state_dir)) {}

  std::string directory() const { return state_ + "/audit"; }
  std::string run(const std::string& id) const { return directory() + "/" + id; }
  std::string events(const std::string& id) const { return run(id) + "/events.ndjson"; }
  std::string attestation(const std::string& id) const { return run(id) + "/attestation.json"; }
  std::string checkpoint(const std::string& id) const { return run(id) + "/checkpoint.json"; }
  std::string ledger() const { return directory() + "/ledger.ndjson"; }
  std::string ledger_head() const { return directory() + "/ledger.head"; }
  std::string anchor() const { return directory() + "/ledger.synced"; }
  std::string keys() const { return state_ + "/keys"; }
  std::string default_key() const { return keys() + "/default.pem"; }
  // Holds a second name for the log of each run that is not yet in the ledger, so that finding them needs no scan.
  std::string open_runs() const { return state_ + "/audit-open"; }
  std::string open_run(const std::string& id) const { return open_runs() + "/" + id; }

  // In the order in which they ran.
  Strings run_ids() const;
  Strings in_order(Strings ids) const;
  bool is_running(const std::string& id) const;

  // These throw Error. The default key is made on first use.
  std::string default_key_pem() const;
  SigningKey signing_key(const std::optional<std::string>& file) const;
  // Keeps a key's public half, so that what it signed stays verifiable after a change of key.
  void remember(const PublicKey& key) const;

 private:
  std::string state_;
};

// A lock that lasts as long as the open file, and so tells a live run from a killed one.
bool take_run_lock(int fd);
bool is_run_locked(const std::string& path);  // throws Error

bool is_run_id(std::string_view text);
// In the form of format_time(), to the second. Empty if the id holds no time.
std::string start_time_of(std::string_view id);

// The one of `ids` (oldest first) that `wanted` names: itself, or a unique start or end of it. Without `wanted`, the
// last. `list_command` is the remedy in the Error that is thrown otherwise.
std::string choose_run(const Strings& ids, const std::optional<std::string>& wanted, const std::string& list_command);

}  // namespace cordon
