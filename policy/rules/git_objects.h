#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

// Commits, tags and trees, without the header that git hashes with them. Object ids are in hex.
namespace cordon {

inline constexpr std::size_t kLargestSignedObject = std::size_t{1} << 20;

struct GitIdentity {
  std::string name;
  std::string email;

  std::string text() const { return name + " <" + email + ">"; }
};

struct CommitOrTag {
  bool is_tag = false;
  std::string target;  // a commit's tree, or what a tag names
  Strings parents;
  GitIdentity signer;  // the committer or the tagger
  std::string subject;
};

// Empty unless `text` is a commit or a tag with only the headers that git writes before it signs, in git's order.
std::optional<CommitOrTag> parse_unsigned_object(std::string_view text);

// Only the tree and the parents, of any commit.
std::optional<CommitOrTag> parse_commit_links(std::string_view text);

std::optional<std::string> find_in_tree(std::string_view tree, std::string_view name, std::size_t hash_size);

bool is_object_id(std::string_view text);

}  // namespace cordon
