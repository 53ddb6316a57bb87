#pragma once

#include <optional>
#include <string>

#include "audit/keys.h"
#include "audit/merkle.h"

namespace cordon {

inline constexpr std::size_t kLargestAttestation = 65536;

enum class RunState : std::uint8_t { running, finished, interrupted };

// What is signed about a run: at a checkpoint, at its end, or when it is sealed after a crash.
struct Attestation {
  std::string session_id;
  RunState state = RunState::running;
  std::uint64_t event_count = 0;
  Hash merkle_root{};
  std::string policy_sha256;
  std::optional<int> exit_status;
  std::string checkpoint_sha256;  // in a seal: of checkpoint.json, if there is one
  std::string torn_sha256;        // in a seal: of the log's unfinished last line, if there is one
  std::string key_id;             // set by open_attestation
};

// A DSSE envelope over an in-toto statement, on one line.
std::string sign_attestation(const Attestation& attestation, const SigningKey& key);

// Throws Error unless `envelope` is just as a key of the ring signed it. The cause completes "the attestation ...".
Attestation open_attestation(std::string_view envelope, const KeyRing& keys);

// The key that an envelope names as its signer.
std::string unverified_signer(std::string_view envelope);

// The key with this id, if the ring has it. Throws Error otherwise, with a cause that starts "is signed by".
const PublicKey& known_signer(const KeyRing& keys, const std::string& id);

}  // namespace cordon
