#pragma once

#include <string>

#include "base/fd.h"

namespace cordon {

// The old contents that one run has saved, each once, named by its SHA-256. These throw SystemFailure.
class ObjectStore {
 public:
  explicit ObjectStore(std::string directory) : directory_(std::move(directory)) {}

  // Returns the content's name.
  std::string save(int file) const;
  // Fails with EBADMSG if the object is missing, or no longer matches its name.
  Fd open_verified(const std::string& name) const;

  // Shares the larger objects with other runs, by hard links in `pool`. Never throws.
  void share(const std::string& pool) const;

 private:
  std::string directory_;
};

// Into an empty file. Shares blocks where the filesystem can, and keeps holes.
void copy_content(int from, int to);

// Removes what no run links to any more.
void sweep_pool(const std::string& pool);

}  // namespace cordon
