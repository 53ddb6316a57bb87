#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

inline constexpr std::size_t kLargestIndex = std::size_t{64} << 20;

// The outermost `.git` at or above a path. Empty if there is none.
std::string_view git_dir_of(std::string_view path);
bool is_git_index(std::string_view path);

// A digest of what an index stages, without the file times and caches that `git status` refreshes. Empty if the bytes
// are not a whole index.
std::optional<std::string> staged_digest(std::string_view index);

}  // namespace cordon
