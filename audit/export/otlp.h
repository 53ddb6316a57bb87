#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "audit/store.h"

// A run's record as OpenTelemetry logs, in OTLP's JSON encoding. Each event's body is its line, byte for byte, and
// the run's signatures follow the events that they cover; so what a collector keeps can be verified.
namespace cordon {

namespace otlp {
inline constexpr const char* kRunId = "session.id";
inline constexpr const char* kPart = "cordon.part";  // event, checkpoint, attestation or ledger_checkpoint
inline constexpr const char* kSequence = "cordon.seq";
inline constexpr const char* kPublicKey = "cordon.public_key";
inline constexpr const char* kTornLine = "cordon.torn_line";  // in hex: what a crash left of the last line
}  // namespace otlp

using OtlpResource = std::map<std::string, std::string>;

// How much of a run has gone.
struct ExportCursor {
  std::uint64_t offset = 0;
  std::string checkpoint_sha256;
};

struct OtlpBatch {
  std::string request;  // an ExportLogsServiceRequest, on one line
  std::size_t records = 0;
  ExportCursor next;
  bool last = false;  // it holds the run's attestation
};

// This host and this version of cordon.
OtlpResource default_resource();

// Empty if the record holds nothing past the cursor for now. Throws Error.
std::optional<OtlpBatch> next_batch(const AuditStore& store, const std::string& id, const ExportCursor& cursor,
                                    const OtlpResource& resource);

}  // namespace cordon
