#include "audit/attestation.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/base64.h"
#include "base/error.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPayloadType = "application/vnd.in-toto+json";
constexpr std::string_view kPredicateType = "urn:cordon:audit:run:v1";
constexpr std::array<std::string_view, 3> kStateNames{"running", "finished", "interrupted"};

[[noreturn]] void refuse(const std::string& cause) {
  throw Error("bad-attestation", cause, "");
}

// DSSE's pre-authentication encoding.
std::string signed_bytes(std::string_view payload) {
  return fmt::format("DSSEv1 {} {} {} {}", kPayloadType.size(), kPayloadType, payload.size(), payload);
}

std::string envelope_of(std::string_view payload, std::string_view key_id, std::string_view signature) {
  return fmt::format(R"({{"payloadType":"{}","payload":"{}","signatures":[{{"keyid":"{}","sig":"{}"}}]}}{})",
                     kPayloadType, to_base64(payload), key_id, to_base64(signature), '\n');
}

std::string statement_of(const Attestation& run) {
  const std::string root = hex_of(run.merkle_root);
  Json predicate{{"version", 1},
                 {"session_id", run.session_id},
                 {"state", kStateNames.at(static_cast<std::size_t>(run.state))},
                 {"signed_at", format_time()},
                 {"event_count", run.event_count},
                 {"merkle_root", root},
                 {"policy_sha256", run.policy_sha256},
                 {"exit_status", run.exit_status ? Json(*run.exit_status) : Json()}};
  if (!run.checkpoint_sha256.empty()) predicate["checkpoint_sha256"] = run.checkpoint_sha256;
  if (!run.torn_sha256.empty()) predicate["torn_sha256"] = run.torn_sha256;
  return fmt::format(R"({{"_type":"https://in-toto.io/Statement/v1","subject":[{{"name":"events.ndjson",)"
                     R"("digest":{{"rfc9162-sha256":"{}"}}}}],"predicateType":"{}","predicate":{}}})",
                     root, kPredicateType, predicate.dump());
}

Attestation parse_statement(std::string_view payload) {
  const Json statement = parse_object(payload);
  if (text_member(statement, "predicateType") != kPredicateType) refuse("is of a version that this cordon cannot read");
  const Json& predicate = member(statement, "predicate");
  const auto* state = std::ranges::find(kStateNames, text_member(predicate, "state"));
  const auto root = hash_from(from_hex(text_member(predicate, "merkle_root")));
  const std::int64_t count = number_member(predicate, "event_count", -1);
  if (state == kStateNames.end() || !root || count < 0) refuse("holds a malformed statement");
  Attestation run{.session_id = text_member(predicate, "session_id"),
                  .state = static_cast<RunState>(state - kStateNames.begin()),
                  .event_count = static_cast<std::uint64_t>(count),
                  .merkle_root = *root,
                  .policy_sha256 = text_member(predicate, "policy_sha256"),
                  .checkpoint_sha256 = text_member(predicate, "checkpoint_sha256"),
                  .torn_sha256 = text_member(predicate, "torn_sha256")};
  if (run.state == RunState::finished) run.exit_status = static_cast<int>(number_member(predicate, "exit_status"));
  return run;
}

const Json& first_signature(const Json& envelope) {
  const Json& signatures = member(envelope, "signatures");
  return signatures.is_array() && !signatures.empty() ? signatures.front() : signatures;
}

}  // namespace

std::string sign_attestation(const Attestation& attestation, const SigningKey& key) {
  const std::string payload = statement_of(attestation);
  return envelope_of(payload, key.public_key().id(), key.sign(signed_bytes(payload)));
}

const PublicKey& known_signer(const KeyRing& keys, const std::string& id) {
  const PublicKey* key = keys.find(id);
  if (key == nullptr) refuse("is signed by an unknown key, " + short_key_id(id));
  return *key;
}

std::string unverified_signer(std::string_view envelope) {
  return text_member(first_signature(parse_object(envelope)), "keyid");
}

Attestation open_attestation(std::string_view envelope, const KeyRing& keys) {
  const Json parsed = parse_object(envelope);
  const auto payload = from_base64(text_member(parsed, "payload"));
  const auto signature = from_base64(text_member(first_signature(parsed), "sig"));
  const std::string key_id = text_member(first_signature(parsed), "keyid");
  if (!payload || !signature || key_id.empty()) refuse("is not a DSSE envelope");
  if (!keys.accepts(key_id)) refuse("is signed by key " + short_key_id(key_id) + ", which is not pinned");
  if (!known_signer(keys, key_id).verifies(signed_bytes(*payload), *signature)) refuse("has a bad signature");
  if (envelope != envelope_of(*payload, key_id, *signature)) refuse("was edited outside its signed part");
  Attestation run = parse_statement(*payload);
  run.key_id = key_id;
  return run;
}

}  // namespace cordon
