#include "audit/merkle.h"
#include <random>
#include <span>
#include "audit/chain.h"
#include "tests/support/catch.h"

namespace cordon::test {
namespace {

using Leaves = std::span<const std::string>;

// RFC 9162, sections 2.1.1 and 2.1.3.1, word for word.
std::size_t split_point(std::size_t size) {
  std::size_t k = 1;
  while (2 * k < size) k *= 2;
  return k;
}

Hash naive_root(Leaves leaves) {
  if (leaves.empty()) return Sha256().finish();
  if (leaves.size() == 1) return Sha256().add(std::string(1, '\0') + leaves[0]).finish();
  const std::size_t k = split_point(leaves.size());
  return Sha256()
      .add("\x01")
      .add(bytes_of(naive_root(leaves.first(k))))
      .add(bytes_of(naive_root(leaves.subspan(k))))
      .finish();
}

std::vector<Hash> naive_path(std::size_t index, Leaves leaves) {
  if (leaves.size() == 1) return {};
  const std::size_t k = split_point(leaves.size());
  auto path = index < k ? naive_path(index, leaves.first(k)) : naive_path(index - k, leaves.subspan(k));
  path.push_back(naive_root(index < k ? leaves.subspan(k) : leaves.first(k)));
  return path;
}

}  // namespace

TEST_CASE("the tree and its proofs are those of RFC 9162") {
  CHECK(hex_of(MerkleTree().root()) == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  std::mt19937 random(1);
  Strings leaves;
  MerkleTree tree;
  for (std::size_t size = 1; size <= 130; ++size) {
    leaves.emplace_back(random() % 100, static_cast<char>(size));
    leaves.back() += std::to_string(size);
    tree = *MerkleTree::resume(tree.size(), tree.peaks());
    tree.append(leaf_hash(leaves.back()));
    REQUIRE(tree.root() == naive_root(leaves));
    for (std::size_t index = 0; index < size; index += size < 20 ? 1 : 1 + random() % 30) {
      PathBuilder builder(index, size);
      for (const std::string& leaf : leaves) builder.append(leaf_hash(leaf));
      std::vector<Hash> path = builder.path();
      const Hash leaf = leaf_hash(leaves[index]);
      REQUIRE(path == naive_path(index, leaves));
      REQUIRE(root_from_path(leaf, index, size, path) == tree.root());
      REQUIRE(root_from_path(leaf, index + 1, size, path) != tree.root());
      path.push_back(leaf);
      REQUIRE_FALSE(root_from_path(leaf, index, size, path));
    }
  }
}

}  // namespace cordon::test
