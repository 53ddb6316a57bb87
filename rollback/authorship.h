#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "rollback/entry.h"

namespace cordon {

// Leaves out the directory and the inode, since a restore, of this run or a later one, changes those.
using Fingerprint = std::uint64_t;

// Those by which a file that the run has left at `path` is known again.
std::vector<Fingerprint> fingerprints_of(const std::string& path, const FileState& state);

// Tells the files that a run left from those that someone else has written since. Thread-safe.
class Authorship {
 public:
  static constexpr std::int64_t kForEver = INT64_MAX;

  // False if it was known.
  bool add(Fingerprint print);
  // The run may change this inode unseen: it has it open, or knows it by several names. False if that was known.
  bool hold(const std::string& inode);
  void release(const std::string& inode);
  // Whatever changed in this span of nanoseconds is the run's: it had no chance to say how it left things.
  void add_span(std::int64_t from, std::int64_t until);
  // Nothing of the run was left after this moment.
  void end_holds(std::int64_t until);

  void expect_version_1() { version_1_ = true; }
  // A power cut can shorten a file and leave its time.
  void ignore_sizes() { ignores_sizes_ = true; }

  bool is_runs(const std::string& path, const FileState& state) const;

 private:
  bool knows(const std::string& path, const FileState& state) const;

  mutable std::mutex mutex_;
  std::set<Fingerprint> prints_;
  std::map<std::string, std::int64_t> held_;  // until when
  std::vector<std::pair<std::int64_t, std::int64_t>> spans_;
  bool version_1_ = false;
  bool ignores_sizes_ = false;
};

}  // namespace cordon
