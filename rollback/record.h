#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include <nlohmann/json_fwd.hpp>

#include "rollback/layout.h"
#include "rollback/objects.h"

namespace cordon {

std::string rollback_root(const std::string& state_dir);
// Where runs share their saved contents.
std::string rollback_pool(const std::string& state_dir);
// Oldest first.
Strings rollback_ids(const std::string& state_dir);

struct RollbackInfo {
  std::string id;
  std::string started;
  Strings argv;
  std::string workspace;
  Strings exclusions;
  bool running = false;
  std::optional<std::uint64_t> change_count;  // as the run left things; empty until that is settled
  bool killed = false;
  bool restored = false;

  // Reads no more than it must. A damaged record gives what is left of it.
  static RollbackInfo peek(const std::string& state_dir, const std::string& id);
};

// One run's journal.ndjson, and what it says. A line is written before the change that it allows. A restore writes
// to it too, so it can start again from wherever it was stopped. Methods throw SystemFailure unless they say otherwise.
class RollbackRecord {
 public:
  // These two throw Error. The record of a live run can only be read.
  static RollbackRecord create(const std::string& state_dir, RollbackInfo info);
  static RollbackRecord load(const std::string& state_dir, const std::string& id);

  const RollbackInfo& info() const { return info_; }
  const std::string& directory() const { return directory_; }
  const Layout& layout() const { return layout_; }
  const ObjectStore& objects() const { return objects_; }
  bool excludes(std::string_view path) const;

  // Saves what `path` and its directory were at the start, unless that is known.
  void remember(const std::string& path);
  // An empty path lies outside the trees under rollback.
  void before_rename(const std::string& from, const std::string& to, bool exchange);
  void after_rename(bool succeeded) noexcept;

  void mark_new(const std::string& path);
  void adopt(const std::string& path, const Strings& children);
  // Notes how the run left things, by fingerprint().
  void end(const Strings& fingerprints, std::uint64_t change_count, bool killed);
  // A restore is about to change this file in place, under all of its names.
  void begin_overwrite(const FileState& file, const FileState& becomes);
  void end_restore(bool complete);
  // False if the file was changed after the run.
  bool is_as_left(const std::string& path, const FileState& state) const;

 private:
  struct Rename {
    std::string from;
    std::string to;
    bool exchange;
    std::string inode;  // of `from`
  };

  RollbackRecord(const std::string& state_dir, const std::string& id);
  void replay();
  void apply(const nlohmann::ordered_json& line);
  void append(const nlohmann::ordered_json& line);
  void save(const std::string& origin, const FileState& state);
  void save_once(const std::string& path, bool only_as_parent, bool even_if_excluded);
  void save_file(const std::string& origin, const Entry& entry, FileState state);
  void save_tree(const std::string& path);
  bool matters(const std::string& path) const;

  std::string directory_;
  ObjectStore objects_;
  RollbackInfo info_;
  Fd journal_;
  std::uint64_t length_ = 0;
  std::string unwritten_;  // the outcome of a rename, while it cannot be written
  Layout layout_;
  std::optional<Rename> renaming_;
  std::unordered_map<std::string, std::string> linked_origins_;  // by inode
  std::unordered_set<std::string> fingerprints_;
  std::unordered_set<std::string> shared_;
};

// Leaves out the directory and the inode, since a restore, of this run or a later one, changes those.
std::string fingerprint(const std::string& path, const FileState& state);

}  // namespace cordon
