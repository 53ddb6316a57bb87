#pragma once

#include <map>
#include <set>
#include <string>

#include "rollback/layout.h"
#include "rollback/record.h"

namespace cordon {

// What lies at a path at some moment: on the disk at `disk_path`, or, if that is empty, in the record.
struct Sighting {
  FileState state;
  std::string disk_path;
};

// The tree as it was at the start of a turn: the first state that the journal holds for each path from there on, and
// for the rest the disk. Methods throw SystemFailure.
class Baseline {
 public:
  // It is set against the disk, or against `later`, the baseline of a later turn. Throws Error too.
  Baseline(const RollbackRecord& record, std::size_t turn, const Baseline* later = nullptr);

  const RollbackRecord& record() const { return record_; }
  std::size_t number() const { return turn_; }
  const Turn& turn() const { return record_.turns().at(turn_); }
  const Layout& layout() const { return layout_; }
  Layout& layout() { return layout_; }
  bool is_against_disk() const { return later_ == nullptr; }

  // Absent if the origin is not saved.
  FileState before(std::string_view origin) const;
  // Saved or not.
  Sighting at_start(const std::string& origin) const;
  // On the side that it is set against.
  Sighting look(const std::string& path) const;
  Strings children(const std::string& path) const;
  std::string read(const Sighting& file, std::size_t limit) const;

  // False if undoing the turns would take away what someone else wrote.
  bool is_as_left(const std::string& path, const FileState& now) const;
  // Searches the workspace for other names of the hard-linked files that have changed, if there may be any.
  void find_other_names();
  // Reads the audit records of the runs that worked beside this one.
  void find_other_runs_changes();

 private:
  void replay(std::uint64_t end);
  void take_before(const std::string& path, const FileState& state, Saved saved, bool by_others);
  void contest(const std::string& path, const std::string& inode);
  void forget_removed_directories();
  void adopt_remade_directories();
  std::set<std::string> inodes_with_unknown_names() const;
  Strings children_at_start(const std::string& origin) const;

  const RollbackRecord& record_;
  std::size_t turn_;
  const Baseline* later_;
  Layout layout_;
  std::map<std::string, Saved> linked_;  // by inode
  // Where a path was saved twice, each time in part: the earlier line, which has its time and mode.
  std::map<std::string, LinePlace, std::less<>> earlier_;
  std::set<std::string> contested_slots_;
  std::set<std::string> contested_inodes_;
};

}  // namespace cordon
