#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rollback/changes.h"

namespace cordon {

// Those of `changes` that lie at or under `paths`, by their old or new names, with the ones that they depend on: the
// directories above them, their hard links, and whatever has taken their places. All of them if there are no paths.
Changes select_changes(const Baseline& baseline, Changes changes, const Strings& paths);

struct RestoreOptions {
  Strings paths;
  bool force = false;
  bool discards = false;  // what is taken away is not saved
  std::function<void(std::size_t done, std::size_t total)> on_progress;
};

struct RestoreResult {
  struct Problem {
    std::string path;
    std::string cause;
    bool conflict = false;  // `force` would overcome it
  };

  std::size_t restored = 0;
  std::vector<Problem> problems;
};

// Undoes `plan`, which select_changes made, as a new turn of the record. Goes on past a path that fails. Throws
// SystemFailure if the record itself cannot be written.
RestoreResult restore(RollbackRecord& record, Baseline& baseline, const Changes& plan, const RestoreOptions& options);

}  // namespace cordon
