#include "rollback/repository.h"

#include "base/path.h"
#include "base/sha256.h"
#include "policy/rules/git_index.h"

namespace cordon {

std::string_view git_dir_of(std::string_view path) {
  const std::size_t at = path.find("/.git/");
  if (at != std::string_view::npos) return path.substr(0, at + 5);
  return path.ends_with("/.git") ? path : std::string_view();
}

bool is_git_index(std::string_view path) {
  return base_name(path) == "index" && !git_dir_of(path).empty();
}

std::optional<std::string> staged_digest(std::string_view index) {
  // Only the repository's config says which hash it uses. With the wrong one the lengths do not add up.
  for (const std::size_t hash_size : {kSha1Size, kSha256Size}) {
    const GitIndex read = read_git_index(index, hash_size, [](std::string_view) { return true; });
    if (!read.objection.empty() || read.is_split) continue;
    Sha256 digest;
    for (const IndexEntry& entry : read.entries)
      digest.add(staged_part(index, entry, hash_size)).add(entry.path + '\0');
    return hex_of(digest.finish());
  }
  return std::nullopt;
}

}  // namespace cordon
