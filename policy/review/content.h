#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace cordon {

inline constexpr std::size_t kLargestReviewedFile = std::size_t{8} << 20;

// What a name holds.
struct Content {
  // `unknown` could not be read, is too large, or was never seen.
  enum class Kind : std::uint8_t { absent, file, symlink, directory, unknown };

  Kind kind = Kind::absent;
  std::string bytes;  // a symlink's are its target
  mode_t mode = 0;

  static Content file(std::string bytes, mode_t mode) { return {Kind::file, std::move(bytes), mode & 0777}; }
  bool is(Kind wanted) const { return kind == wanted; }
  bool executable() const { return (mode & 0100) != 0; }
  // As git sees it: of the mode, only whether it can be executed.
  bool same_as(const Content& other) const {
    return kind == other.kind && kind != Kind::unknown && bytes == other.bytes && executable() == other.executable();
  }
};

// These follow no symlink, anywhere in the path.
Content read_content(const std::string& path, std::size_t limit = kLargestReviewedFile);
// The whole of an open file, whatever its offset.
Content read_content(int fd, std::size_t limit = kLargestReviewedFile);

// Replaces the name by a fresh file, which no descriptor of a sandbox's can reach, or removes it. A file gets the
// time `modified`, if one is given. False on failure, with errno set.
bool put_content(int directory, const std::string& name, const Content& content, const timespec* modified = nullptr);
bool put_content(const std::string& path, const Content& content);

// Keeps git from adding a file of a work tree, by a line in info/exclude, or takes that line out again.
void set_excluded(const std::string& common_dir, std::string_view relative_path, bool excluded);

// `text`, as a pattern of git's that matches only itself.
std::string escape_git_pattern(std::string_view text);

}  // namespace cordon
