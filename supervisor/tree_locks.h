#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/text.h"

namespace cordon {

// Tells the user's other runs which trees this one can write, for as long as it lives. It holds a shared lock on a
// byte of one empty file, chosen by the path's hash, so nothing is stored and a killed run leaves nothing behind.
class TreeLocks {
 public:
  // While it lives, no other run can write at or beneath some path, and none that could is able to start.
  class Exclusive {
   public:
    explicit Exclusive(const TreeLocks& tree_locks) : tree_locks_(tree_locks) {}
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;
    ~Exclusive();

    bool take(off_t byte);

   private:
    const TreeLocks& tree_locks_;
    std::vector<off_t> taken_;
  };

  TreeLocks(const std::string& state_dir, const Strings& trees);

  // For a tree that is granted later. False if another run is moving a directory there just now. On any thread.
  bool add(const std::string& tree);

  // Null if another run can write there, or that cannot be told. One thread at a time.
  std::unique_ptr<Exclusive> lock_exclusively(const std::string& path) const;

 private:
  bool lock(off_t byte, short type, int command) const;

  Fd file_;
  mutable std::mutex shared_mutex_;
  std::set<off_t> shared_;
};

}  // namespace cordon
