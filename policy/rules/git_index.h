#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// git's index, versions 2 to 4 (gitformat-index).
namespace cordon {

inline constexpr std::size_t kLargestGitIndex = std::size_t{512} << 20;
inline constexpr std::size_t kSha1Size = 20;
inline constexpr std::size_t kSha256Size = 32;

struct IndexEntry {
  std::string path;
  std::string id;          // of its object, in bytes
  std::size_t offset = 0;  // in the file
  std::uint32_t mode = 0;
  std::uint32_t inode = 0;
  unsigned stage = 0;  // not 0 in a conflict
};

struct GitIndex {
  std::string objection;  // empty if git would write only inside the work tree, and outside .git, by this index
  std::vector<IndexEntry> entries;
  bool is_split = false;  // more entries lie in a shared index
};

// Checks every entry, and returns those that are `wanted`. git trusts an index: it checks a path only when it adds one.
GitIndex read_git_index(std::string_view bytes, std::size_t hash_size,
                        const std::function<bool(std::string_view path)>& wanted = {});

// The entry's mode, object id and flags: what it stages, without the file status that `git status` refreshes.
std::string staged_part(std::string_view index, const IndexEntry& entry, std::size_t hash_size);

// Whether a path from the top of a work tree stays inside it, and outside .git.
bool stays_in_work_tree(std::string_view path);

// Makes git take the file with this status for the entry's content.
void set_entry_status(std::string& index, const IndexEntry& entry, const struct stat& status);
// As `git update-index --assume-unchanged` does.
void set_entry_assumed(std::string& index, const IndexEntry& entry, std::size_t hash_size, bool assumed);
void set_entry_id(std::string& index, const IndexEntry& entry, std::string_view id);
// After any of those.
void seal_git_index(std::string& index, std::size_t hash_size);

// In bytes: SHA-1 or SHA-256, by the size.
std::string git_object_id(std::string_view type, std::string_view content, std::size_t hash_size);

}  // namespace cordon
