#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "policy/rules/policy.h"

namespace cordon {

// Makes the directories that a policy names, and removes the temporary ones again.
class RunDirectories {
 public:
  // Throws Error.
  RunDirectories(const Policy& policy, const HostEnv& host);
  RunDirectories(const RunDirectories&) = delete;
  RunDirectories& operator=(const RunDirectories&) = delete;
  ~RunDirectories();

  const Strings& temporary() const { return temporary_; }
  // While this is open anywhere, later runs leave the temporary directories alone. May be negative.
  int lock_fd() const { return locks_.empty() ? -1 : locks_.front().get(); }

 private:
  void make_temporary(const std::string& path);
  void lock_cache(const Policy& policy);

  Strings temporary_;
  std::vector<Fd> locks_;
};

}  // namespace cordon
