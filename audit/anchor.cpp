#include "audit/anchor.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "audit/attestation.h"
#include "audit/chain.h"
#include "audit/disk.h"
#include "audit/encoding.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLargestAnchor = 4096;
constexpr std::size_t kMostSyncedOneByOne = 32;

std::string signed_bytes(const std::string& statement) {
  return "cordon ledger anchor 1\n" + statement;
}

bool has_zeros(std::string_view bytes) {
  return bytes.find('\0') != std::string_view::npos;
}

// `signed_run` is the latest of its signatures.
bool log_shows_loss(const std::string& path, const Attestation& signed_run) {
  const Fd log = open_stored(path);
  LineReader reader(log.get());
  std::uint64_t count = 0;
  for (; const auto line = reader.next(); ++count) {
    if (has_zeros(*line)) return true;
  }
  return count < std::max<std::uint64_t>(signed_run.event_count, 1) || has_zeros(reader.rest()) ||
         (!signed_run.torn_sha256.empty() && signed_run.torn_sha256 != sha256_hex(reader.rest()));
}

}  // namespace

bool Anchor::is_of_this_boot(const AuditStore& store) {
  return read_stored(store.anchor(), kLargestAnchor)
      .value_or("")
      .starts_with(R"({"boot":)" + quote_bytes(boot_of(store.directory())));
}

std::optional<Anchor> Anchor::read(const AuditStore& store, const KeyRing& keys) {
  const Strings lines = split(read_stored(store.anchor(), kLargestAnchor).value_or(""), '\n');
  if (lines.size() != 2) return std::nullopt;
  const Json json = parse_object(lines[0]);
  Anchor anchor{.boot = text_member(json, "boot"),
                .origin = text_member(json, "origin"),
                .size = static_cast<std::uint64_t>(number_member(json, "size")),
                .bytes = static_cast<std::uint64_t>(number_member(json, "bytes")),
                .root = hash_from(from_hex(text_member(json, "root"))).value_or(Hash{}),
                .head_key_id = text_member(json, "head_keyid"),
                .key_id = text_member(json, "keyid")};
  const PublicKey* key = keys.find(anchor.key_id);
  if (key == nullptr || !key->verifies(signed_bytes(lines[0]), from_base64(lines[1]).value_or(""))) return std::nullopt;
  return anchor;
}

void Anchor::write(const AuditStore& store, const SigningKey& key) const {
  const Json json{{"boot", boot},
                  {"origin", origin},
                  {"size", size},
                  {"bytes", bytes},
                  {"root", hex_of(root)},
                  {"head_keyid", head_key_id},
                  {"keyid", key.public_key().id()}};
  const std::string statement = json.dump();
  replace_file_durably(store.anchor(), statement + "\n" + to_base64(key.sign(signed_bytes(statement))) + "\n");
}

bool shows_loss(const AuditStore& store, const KeyRing& keys, const std::string& id, bool is_listed) {
  const auto checkpoint = read_stored(store.checkpoint(id), kLargestAttestation);
  const auto attestation = read_stored(store.attestation(id), kLargestAttestation);
  for (const auto* envelope : {&checkpoint, &attestation}) {
    if (*envelope && (!(*envelope)->ends_with('\n') || has_zeros(**envelope))) return true;
  }
  if (is_listed && !attestation) return true;
  try {
    const auto& latest = attestation ? attestation : checkpoint;
    const Attestation run = latest ? open_attestation(*latest, keys) : Attestation{};
    return (!run.checkpoint_sha256.empty() && !checkpoint) || log_shows_loss(store.events(id), run);
  } catch (const Error& error) {
    if (is_read_error(error)) throw;
    return false;
  }
}

void sync_listed_runs(const AuditStore& store, std::uint64_t from_byte) {
  const Fd ledger = open_stored(store.ledger());
  LineReader reader(ledger.get(), from_byte);
  Strings ids;
  while (const auto line = ids.size() <= kMostSyncedOneByOne ? reader.next() : std::nullopt) {
    if (std::string id = text_member(parse_object(*line), "session_id"); is_run_id(id)) ids.push_back(std::move(id));
  }
  if (ids.size() > kMostSyncedOneByOne) {
    if (::syncfs(ledger.get()) != 0) throw_errno("audit-unwritable", "sync " + store.directory());
    return;
  }
  for (const std::string& id : ids) {
    for (const std::string& path : {store.events(id), store.attestation(id), store.checkpoint(id), store.run(id)}) {
      if (!sync_path(path) && errno != ENOENT) throw_errno("audit-unwritable", "sync " + path);
    }
  }
}

}  // namespace cordon
