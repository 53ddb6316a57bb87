#pragma once

#include <string>

#include "audit/chain.h"
#include "audit/keys.h"

namespace cordon {

// A C2SP tlog-checkpoint: a ledger's name, size and root, in a C2SP signed note.
struct Checkpoint {
  std::string origin;
  std::uint64_t size = 0;
  Hash root{};
  std::string text;                               // what is signed
  std::vector<std::string> signatures_by_origin;  // each is a key's hint, then a signature

  // Throws Error. Checks no signature.
  static Checkpoint parse(std::string_view note);
  bool is_signed_by(const PublicKey& key) const;
};

std::string sign_checkpoint(const std::string& origin, const MerkleTree& tree, const SigningKey& key);

// The file `ledger.head`: the signed checkpoint, and what is needed to append without reading the ledger.
struct LedgerHead {
  // Fixed, and within a page, so that one write replaces it and a kill cannot tear it.
  static constexpr std::size_t kFileSize = 4096;

  std::string note;
  std::string origin;  // the note's
  std::string key_id;
  std::uint64_t bytes = 0;  // the ledger's length
  Chain chain;

  // Throws Error unless a key of the ring signed it. The cause completes "the head ...".
  static LedgerHead open(std::string_view file, const KeyRing& keys);
  std::string serialise() const;
};

}  // namespace cordon
