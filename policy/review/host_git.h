#pragma once

#include <string>

#include "base/subprocess.h"

namespace cordon {

// The host's git, with no config but the repository's, no network, and nothing of that config's to run.
class HostGit {
 public:
  HostGit(std::string search_path, Writable writable)
      : search_path_(std::move(search_path)), writable_(std::move(writable)) {}

  // Throws Error if there is no git, or it cannot be run.
  SubprocessResult run(const Strings& arguments, std::string_view input = {}) const;
  // The same, and if git fails.
  void require(const Strings& arguments) const;

 private:
  std::string search_path_;
  Writable writable_;
};

}  // namespace cordon
