#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "audit/export/otlp.h"
#include "base/fd.h"

// The runs that a collector has not had whole. Their events wait in their records: the outbox holds one small file
// for each, which says how far it has got.
namespace cordon {

inline constexpr std::size_t kMostWaitingRuns = 1000;

// One run's place in the outbox, locked against other senders for as long as this lives.
class OutboxEntry {
 public:
  OutboxEntry(Fd file, std::string path);

  ExportCursor cursor;
  std::string rejected;  // why the collector refused the next batch for good, if it did

  // These throw Error.
  void save() const;
  void remove() const;

 private:
  Fd file_;
  std::string path_;
};

struct OutboxStatus {
  std::string failure;          // of the latest attempt
  std::int64_t not_before = 0;  // Unix time, from a Retry-After
  std::int64_t given_up = 0;    // runs that were removed or crowded out unsent, since `audit sync` last said so
};

class Outbox {
 public:
  explicit Outbox(const std::string& state_dir) : directory_(state_dir + "/audit-outbox") {}

  // From its first event. Throws Error.
  void add(const std::string& id) const;
  bool holds(const std::string& id) const;
  // Oldest first.
  Strings waiting() const;
  // Empty if the run has left the outbox; or, unless `wait`, if another sender has it.
  std::optional<OutboxEntry> take(const std::string& id, bool wait) const;

  OutboxStatus status() const;
  void set_status(const OutboxStatus& status) const;

 private:
  std::string directory_;
};

}  // namespace cordon
