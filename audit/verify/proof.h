#pragma once

#include <functional>
#include <string>

#include "audit/verify/verify.h"

namespace cordon {

// A proof, as one JSON document, that the run's signature covers one event. It discloses no other. Throws Error.
std::string prove_event(const AuditStore& store, const std::string& id, std::uint64_t index);

struct ProvenEvent {
  RunCheck run;
  std::uint64_t index = 0;
  std::string line;  // empty unless it is proven
};

ProvenEvent verify_proof(std::string_view proof, KeyRing keys);

// One file: a line of JSON with the run's signatures, their public keys and its place in the ledger, then its log.
// Throws Error.
void export_bundle(const AuditStore& store, const std::string& id, const std::function<void(std::string_view)>& write);

Verification verify_bundle(int fd, KeyRing keys);

}  // namespace cordon
