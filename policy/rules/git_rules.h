#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_objects.h"

namespace cordon {

inline constexpr const char* kGitSignShim = "cordon-git-sign";
inline constexpr const char* kGitSshShim = "cordon-git-ssh";
inline constexpr const char* kInnerSshVariable = "CORDON_GIT_SSH";  // what the shim runs for any other host

// A git directory as it was when the run began, with its work tree.
struct GitCheckout {
  std::string git_dir;
  std::string common_dir;  // differs for a linked worktree
  std::string work_tree;   // may be empty
};

struct GitSigning {
  bool allowed = false;
  std::string format;   // openpgp, x509 or ssh
  std::string key;      // as configured; may be empty
  GitIdentity identity;
};

struct GitRemote {
  std::string url;  // after the user's insteadOf rules
  bool takes_pushes = false;
};

// The globs of --git-push as they are now. Thread-safe.
class PushGlobs {
 public:
  Strings get() const {
    const std::lock_guard lock(mutex_);
    return globs_;
  }
  void set(Strings globs) {
    const std::lock_guard lock(mutex_);
    globs_ = std::move(globs);
  }

 private:
  mutable std::mutex mutex_;
  Strings globs_;
};

struct GitRules {
  std::string project;  // what held changes are filed under
  std::vector<GitCheckout> checkouts;
  Strings hook_dirs;

  GitConfig user_config;              // the system's and the user's, which no run can write
  std::optional<GitSigning> signing;  // if git is set up to sign
  bool fetches = false;
  std::vector<GitRemote> remotes;
  std::shared_ptr<PushGlobs> push = std::make_shared<PushGlobs>();
  std::vector<std::pair<std::string, std::string>> public_copies;  // lists of signers: from where, to where
  std::string parameters;                                          // for GIT_CONFIG_PARAMETERS inside
};

// In a run's TMPDIR: its own copies of hooks, and the config that selects them.
inline std::string own_hooks_dir(const std::string& tmpdir) {
  return tmpdir + "/.cordon-hooks";
}

}  // namespace cordon
