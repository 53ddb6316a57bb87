#pragma once

#include <string>
#include <vector>

#include "rollback/record.h"

namespace cordon {

// A difference between the disk and the start of a run.
struct Change {
  enum class Kind : std::uint8_t { created, deleted, modified, metadata, renamed };

  Kind kind;
  std::string path;      // its origin; for what was created, where it is
  std::string location;  // where it is; empty for what was deleted
  std::string slot;      // Layout::slot_of(location)
  FileState before;
  FileState now;
  bool conflict = false;  // changed again after the run
  // Set, with `conflict`, inside a .git directory where anything was. Undoing the rest would remove objects that the
  // later work refers to.
  std::string held_repository;
};

std::string_view name_of(Change::Kind kind);

// Sorted by path. Costs what the run touched. These throw SystemFailure.
std::vector<Change> find_changes(const RollbackRecord& record);

// How the file at `location` differs from `before`, which is not a directory.
std::optional<Change::Kind> compare_file(const FileState& before, const std::string& location, const FileState& now);

// Notes how the run left things. `alive_until` is given for a run that was killed: what changed later is not its work.
void settle(RollbackRecord& record, const std::optional<FileTime>& alive_until);

// Loads a record, and settles it if its run could not. Throws Error.
RollbackRecord open_rollback(const std::string& state_dir, const std::string& id);

// While a run changes files, it touches its record's directory this often.
inline constexpr int kHeartbeatMilliseconds = 100;

}  // namespace cordon
