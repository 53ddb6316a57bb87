#include "audit/ledger_head.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/attestation.h"
#include "audit/encoding.h"
#include "base/base64.h"
#include "base/error.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kDash = "\xe2\x80\x94";
constexpr std::size_t kHintBytes = 4;

[[noreturn]] void refuse(const std::string& cause) {
  throw Error("bad-checkpoint", cause, "use a file written by `cordon audit checkpoint`", 1);
}

// The key ID of c2sp.org/signed-note.
std::string hint_of(const std::string& name, const PublicKey& key) {
  const std::string& der = key.der();
  const std::string hashed = key.is_ed25519() ? name + "\n\x01" + der.substr(der.size() - 32) : der;
  return {Sha256().add(hashed).finish().data(), kHintBytes};
}

}  // namespace

Checkpoint Checkpoint::parse(std::string_view note) {
  const std::size_t gap = note.rfind("\n\n");
  if (gap == std::string_view::npos || !note.ends_with('\n')) refuse("is not a signed note");
  Checkpoint checkpoint{.text = std::string(note.substr(0, gap + 1))};
  const Strings lines = split(checkpoint.text, '\n');
  const auto size = lines.size() >= 3 ? parse_unsigned(lines[1]) : std::nullopt;
  const auto root = size ? hash_from(from_base64(lines[2])) : std::nullopt;
  if (!root) refuse("is not a checkpoint");
  checkpoint.origin = lines[0];
  checkpoint.size = *size;
  checkpoint.root = *root;
  for (const std::string& line : split(note.substr(gap), '\n')) {
    const Strings words = split(line, ' ');
    const auto signature = words.size() == 3 && words[0] == kDash ? from_base64(words[2]) : std::nullopt;
    if (!signature) refuse("has a malformed signature line");
    if (words[1] == checkpoint.origin) checkpoint.signatures_by_origin.push_back(*signature);
  }
  return checkpoint;
}

bool Checkpoint::is_signed_by(const PublicKey& key) const {
  const std::string hint = hint_of(origin, key);
  return std::ranges::any_of(signatures_by_origin, [&](std::string_view signature) {
    return signature.starts_with(hint) && key.verifies(text, signature.substr(kHintBytes));
  });
}

std::string sign_checkpoint(const std::string& origin, const MerkleTree& tree, const SigningKey& key) {
  const std::string text = fmt::format("{}\n{}\n{}\n", origin, tree.size(), to_base64(bytes_of(tree.root())));
  return fmt::format("{}\n{} {} {}\n", text, kDash, origin,
                     to_base64(hint_of(origin, key.public_key()) + key.sign(text)));
}

LedgerHead LedgerHead::open(std::string_view file, const KeyRing& keys) {
  const Json json = parse_object(file);
  if (number_member(json, "version") != 1) refuse("is damaged, or of a version that this cordon cannot read");
  LedgerHead head{.note = text_member(json, "checkpoint"),
                  .key_id = text_member(json, "keyid"),
                  .bytes = static_cast<std::uint64_t>(number_member(json, "bytes"))};
  const Checkpoint checkpoint = Checkpoint::parse(head.note);
  head.origin = checkpoint.origin;
  if (!checkpoint.is_signed_by(known_signer(keys, head.key_id))) refuse("has a bad signature");
  std::vector<Hash> peaks;
  for (const std::string& peak : list_member(json, "peaks"))
    peaks.push_back(hash_from(from_hex(peak)).value_or(Hash{}));
  const auto tree = MerkleTree::resume(checkpoint.size, std::move(peaks));
  if (!tree || tree->root() != checkpoint.root) refuse("does not match its own signed root");
  head.chain = {*tree, hash_from(from_hex(text_member(json, "last_leaf"))).value_or(Hash{})};
  if (head.serialise() != file) refuse("was edited outside its signed part");
  return head;
}

std::string LedgerHead::serialise() const {
  Strings peaks;
  for (const Hash& peak : chain.tree.peaks()) peaks.push_back("\"" + hex_of(peak) + "\"");
  const std::string json =
      fmt::format(R"({{"version":1,"checkpoint":{},"keyid":"{}","bytes":{},"last_leaf":"{}","peaks":[{}]}})",
                  quote_bytes(note), key_id, bytes, hex_of(chain.last), join(peaks, ","));
  return fmt::format("{}{}\n", json, std::string(kFileSize - 1 - std::min(json.size(), kFileSize - 1), ' '));
}

}  // namespace cordon
