#pragma once

#include <deque>
#include <string>

#include "rollback/baseline.h"

namespace cordon {

// A difference from a baseline, whose memory holds the paths.
struct Change {
  enum class Kind : std::uint8_t { created, deleted, modified, metadata, renamed };

  std::string_view path;      // its origin; for what was created, where it is
  std::string_view location;  // where it is; empty for what was deleted
  mode_t mode_before = 0;     // with the type; 0 for what was created
  mode_t mode_now = 0;
  Kind kind = Kind::created;
  bool in_place = false;  // it must keep its inode
  bool conflict = false;  // someone else has changed it too
  // Set, with `conflict`, inside a .git directory where anything was. Undoing the rest would remove objects that the
  // other work refers to.
  bool in_held_repository = false;
};

using Changes = std::deque<Change>;

std::string_view name_of(Change::Kind kind);

// Sorted by path. Costs what the turns touched. These throw SystemFailure.
Changes list_changes(const Baseline& baseline);
// With all that a restore must know besides: other names of hard links, and every conflict.
Changes find_changes(Baseline& baseline);

// How a file differs from `before`, which is not a directory.
std::optional<Change::Kind> compare_file(const FileState& before, const Sighting& now);

}  // namespace cordon
