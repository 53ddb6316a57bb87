#pragma once

#include <chrono>
#include <string>

#include "supervisor/export/collector.h"

// Moves records from the outbox to the collector. A run never does that itself: it starts a process that may outlive
// it.
namespace cordon {

struct SyncReport {
  std::size_t records = 0;  // that the collector accepted
  Strings sent;             // runs that it now has whole
  Strings open;             // runs that are live or not yet sealed, of which it has all there is
  Strings unsent;
  Strings problems;
  std::int64_t given_up = 0;
};

// Tries all that waits, also what was rejected, for at most about `patience`. Throws Error.
SyncReport sync_records(const Collector& collector, const HostEnv& host, std::chrono::seconds patience);

// Sends until the run `id` has ended and nothing waits, or the collector has stayed away for a while since.
void follow_run(const Collector& collector, const HostEnv& host, const std::string& id);

// Starts `cordon audit sync --follow ID`, as no child of this process, if the run is in the outbox.
void start_sender(const HostEnv& host, const std::string& id);

// What a run's user should know about sending: a setting that is wrong, or records that wait after a failure.
Strings export_notices(const OtlpSettings& settings, const HostEnv& host);

}  // namespace cordon
