#pragma once

#include <map>
#include <string>

#include "base/subprocess.h"
#include "policy/build/git_layout.h"

namespace cordon {

// One run's own checkout of HEAD, on a branch of its own. git on the host runs no hook, filter or monitor for it,
// and never looks into it once the command has started.
class Worktree {
 public:
  // `workspace` lies in `repository`. `writable` says where a sandbox could have planted a git. Throws Error.
  Worktree(const HostEnv& host, GitLayout repository, const std::string& workspace, const Writable& writable);
  Worktree(const Worktree&) = delete;
  Worktree& operator=(const Worktree&) = delete;
  ~Worktree() { remove_if_unchanged(); }

  const GitLayout& repository() const { return repository_; }
  const std::string& path() const { return path_; }
  const std::string& git_dir() const { return git_dir_; }
  const std::string& branch() const { return branch_; }
  // The branch that it is on by now. Empty if there is none.
  std::string current_branch() const;
  const std::string& base() const { return base_; }  // the commit that it started from
  const Strings& skipped_filters() const { return skipped_filters_; }

  // The place in this worktree that stands for `original`; any path outside the repository stands for itself.
  std::string counterpart(const std::string& original) const;

  // True once it is gone, with its branch. Any doubt keeps it.
  bool remove_if_unchanged() noexcept;

 private:
  using Snapshot = std::map<std::string, std::string>;

  SubprocessResult git(const Strings& arguments, bool in_worktree = false) const;
  void must(const Strings& arguments, bool in_worktree = false) const;
  void check_out(const std::string& workspace);
  Snapshot snapshot(std::size_t most) const;
  bool remove();

  GitLayout repository_;
  std::string git_;
  Environment environment_;
  std::string path_;
  std::string git_dir_;
  std::string branch_;
  std::string base_;
  Strings skipped_filters_;
  Snapshot at_start_;
  bool settled_ = false;
  bool removed_ = false;
};

std::string worktrees_dir(const HostEnv& host);

}  // namespace cordon
