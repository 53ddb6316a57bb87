#include "audit/merkle.h"

#include <algorithm>
#include <bit>

namespace cordon {

Hash leaf_hash(std::string_view leaf) {
  constexpr char kLeaf = 0;
  return Sha256().add({&kLeaf, 1}).add(leaf).finish();
}

Hash node_hash(const Hash& left, const Hash& right) {
  constexpr char kNode = 1;
  return Sha256().add({&kNode, 1}).add(bytes_of(left)).add(bytes_of(right)).finish();
}

std::optional<MerkleTree> MerkleTree::resume(std::uint64_t size, std::vector<Hash> peaks) {
  if (peaks.size() != static_cast<std::size_t>(std::popcount(size))) return std::nullopt;
  MerkleTree tree;
  tree.size_ = size;
  tree.peaks_ = std::move(peaks);
  return tree;
}

void MerkleTree::append(const Hash& leaf) {
  Hash carried = leaf;
  for (std::uint64_t rest = size_++; (rest & 1U) != 0; rest >>= 1U) {
    carried = node_hash(peaks_.back(), carried);
    peaks_.pop_back();
  }
  peaks_.push_back(carried);
}

Hash MerkleTree::root() const {
  if (peaks_.empty()) return Sha256().finish();
  Hash root = peaks_.back();
  for (auto peak = peaks_.rbegin() + 1; peak != peaks_.rend(); ++peak) root = node_hash(*peak, root);
  return root;
}

PathBuilder::PathBuilder(std::uint64_t index, std::uint64_t size) {
  std::uint64_t begin = 0;
  std::uint64_t end = size;
  while (end - begin > 1) {
    const std::uint64_t middle = begin + std::bit_floor(end - begin - 1);
    if (index < middle) {
      siblings_.push_back({middle, end, {}});
      end = middle;
    } else {
      siblings_.push_back({begin, middle, {}});
      begin = middle;
    }
  }
}

void PathBuilder::append(const Hash& leaf) {
  const auto holder =
      std::ranges::find_if(siblings_, [&](const Sibling& s) { return s.begin <= next_ && next_ < s.end; });
  if (holder != siblings_.end()) holder->tree.append(leaf);
  ++next_;
}

std::vector<Hash> PathBuilder::path() const {
  std::vector<Hash> path;
  for (auto sibling = siblings_.rbegin(); sibling != siblings_.rend(); ++sibling) path.push_back(sibling->tree.root());
  return path;
}

std::optional<Hash> root_from_path(const Hash& leaf, std::uint64_t index, std::uint64_t size,
                                   const std::vector<Hash>& path) {
  if (index >= size) return std::nullopt;
  std::uint64_t last = size - 1;
  Hash root = leaf;
  for (const Hash& sibling : path) {
    if (last == 0) return std::nullopt;
    // The last node of a level has no sibling until it has risen to be a right child.
    while (index == last && (index & 1U) == 0) {
      index >>= 1U;
      last >>= 1U;
    }
    root = (index & 1U) != 0 ? node_hash(sibling, root) : node_hash(root, sibling);
    index >>= 1U;
    last >>= 1U;
  }
  if (last != 0) return std::nullopt;
  return root;
}

}  // namespace cordon
