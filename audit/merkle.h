#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sha256.h"

namespace cordon {

// The tree of RFC 9162, section 2.1.
Hash leaf_hash(std::string_view leaf);
Hash node_hash(const Hash& left, const Hash& right);

// Holds only the roots of its complete subtrees, the largest first: one for each bit set in its size.
class MerkleTree {
 public:
  static std::optional<MerkleTree> resume(std::uint64_t size, std::vector<Hash> peaks);

  void append(const Hash& leaf);
  Hash root() const;
  std::uint64_t size() const { return size_; }
  const std::vector<Hash>& peaks() const { return peaks_; }

 private:
  std::uint64_t size_ = 0;
  std::vector<Hash> peaks_;
};

// Builds the inclusion path of one leaf while all `size` leaves go by in order.
class PathBuilder {
 public:
  PathBuilder(std::uint64_t index, std::uint64_t size);

  void append(const Hash& leaf);
  std::vector<Hash> path() const;

 private:
  struct Sibling {
    std::uint64_t begin;
    std::uint64_t end;
    MerkleTree tree;
  };
  std::vector<Sibling> siblings_;  // from the root down
  std::uint64_t next_ = 0;
};

// The root that an inclusion path leads to. Empty if the path cannot be one for that index and size.
std::optional<Hash> root_from_path(const Hash& leaf, std::uint64_t index, std::uint64_t size,
                                   const std::vector<Hash>& path);

}  // namespace cordon
