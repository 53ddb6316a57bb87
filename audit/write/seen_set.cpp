#include "audit/write/seen_set.h"

#include <sodium.h>

#include <algorithm>
#include <utility>

#include "base/random.h"

namespace cordon {

bool SeenSet::insert(std::string_view text) {
  if (key_.empty()) key_ = random_bytes(crypto_shorthash_KEYBYTES);
  std::uint64_t hash = 0;
  static_assert(sizeof hash == crypto_shorthash_BYTES);
  crypto_shorthash(reinterpret_cast<unsigned char*>(&hash), reinterpret_cast<const unsigned char*>(text.data()),
                   text.size(), reinterpret_cast<const unsigned char*>(key_.data()));
  hash = std::max<std::uint64_t>(hash, 1);
  if (count_ == most_) {
    slots_.clear();
    count_ = 0;
  }
  if (2 * count_ >= slots_.size()) grow();
  if (std::exchange(slot_for(hash), hash) == hash) return false;
  ++count_;
  return true;
}

std::uint64_t& SeenSet::slot_for(std::uint64_t hash) {
  std::size_t index = hash & (slots_.size() - 1);
  while (slots_[index] != 0 && slots_[index] != hash) index = (index + 1) & (slots_.size() - 1);
  return slots_[index];
}

void SeenSet::grow() {
  constexpr std::size_t kFewestSlots = 64;
  const auto old = std::exchange(slots_, std::vector<std::uint64_t>(std::max(2 * slots_.size(), kFewestSlots)));
  for (const std::uint64_t hash : old) {
    if (hash != 0) slot_for(hash) = hash;
  }
}

}  // namespace cordon
