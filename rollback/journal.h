#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "rollback/record.h"

namespace cordon {

// Saves what is about to change. Paths are canonical. The hooks may be called on several threads, which have no
// capabilities and can reach only the run's trees and `directory()`. No directory above a hook's path moves meanwhile.
// Hooks return 0, or the errno with which the change is then refused; ERESTART if it had to wait for a restore, and
// should be looked at afresh. The change itself may still fail after a hook.
class RollbackJournal {
 public:
  // Throws Error.
  static std::unique_ptr<RollbackJournal> start(const std::string& state_dir, const RollbackInfo& run);
  // For a restore, which is a turn like any other. Throws SystemFailure.
  static std::unique_ptr<RollbackJournal> reopen(RollbackRecord& record, const Turn& restore);
  virtual ~RollbackJournal() = default;

  virtual const std::string& directory() const = 0;

  // Before `path` is created, opened for writing, truncated, removed, made the source of a hard link, or has its
  // metadata changed.
  virtual int before_change(const std::string& path) = 0;

  // `*_tracked` is false for a side that lies outside the trees under rollback, such as the temp directories.
  virtual int before_rename(const std::string& from, bool from_tracked, const std::string& to, bool to_tracked,
                            bool exchange) = 0;
  virtual void after_rename(bool succeeded) = 0;
  // On the thread that called the hooks, once their changes are made or given up.
  virtual void after_call() = 0;

  // For the list of the turn's commands.
  virtual void note_command(const std::string& script) = 0;

  // The rest need an unconfined thread. These two throw SystemFailure or Error.
  // Begins a turn, and returns its number.
  virtual std::size_t mark(const Turn& turn) = 0;
  struct Loan {
    Turn restore;
    Turn target;  // which it went back to
  };
  // Holds back every change while `other_writer` runs. Returns the restore that it has written, if any.
  virtual std::optional<Loan> lend(const std::function<void()>& other_writer) = 0;

  struct Ending {
    std::size_t change_count = 0;  // how many paths differ from the start
    int error = 0;                 // why the journal may not be whole on the disk
  };
  // Once no process of the run is left. Never throws.
  virtual Ending finish() = 0;
  // Throws SystemFailure.
  virtual void finish_restore(bool had_problems) = 0;
};

}  // namespace cordon
