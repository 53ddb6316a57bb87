#pragma once

#include <memory>
#include <string>

#include "policy/rules/policy.h"

namespace cordon {

// Saves what a run is about to change. Paths are canonical. The hooks are called one at a time, on a thread
// without capabilities that can reach only the run's trees and `directory()`. They return 0, or the errno with
// which the change is then refused. The change itself may still fail after a hook.
class RollbackJournal {
 public:
  static std::unique_ptr<RollbackJournal> start(const std::string& state_dir, const std::string& run_id,
                                                const Strings& argv, const std::string& workspace,
                                                const RollbackRules& settings);
  virtual ~RollbackJournal() = default;

  virtual const std::string& directory() const = 0;

  // Before `path` is created, opened for writing, truncated, removed, made the source of a hard link, or has its
  // metadata changed.
  virtual int before_change(const std::string& path) = 0;

  // `*_tracked` is false for a side that lies outside the trees under rollback, such as the temp directories.
  virtual int before_rename(const std::string& from, bool from_tracked, const std::string& to, bool to_tracked,
                            bool exchange) = 0;
  virtual void after_rename(bool succeeded) = 0;

  // Once no process of the run is left. Returns how many paths differ from the start. Never throws.
  virtual std::size_t finish() = 0;
};

}  // namespace cordon
