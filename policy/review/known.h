#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "policy/review/host_git.h"
#include "policy/review/trail.h"
#include "policy/rules/policy.h"

namespace cordon {

// Content that the user already had for a file of the work tree: what the file once held, and what it holds at the tip
// of a branch, tag or stash that no run made or moved. Thread-safe.
class KnownContent {
 public:
  KnownContent(ReviewStore store, GitLayout layout, HostGit git)
      : store_(std::move(store)), layout_(std::move(layout)), git_(std::move(git)) {}

  // Call it before each change that a run makes to the refs or the objects.
  void before_repository_change(RunTrail& trail);
  // Empty if the run has made no such change.
  std::optional<Tips> tips_before();
  // From then on, the tips that have appeared count as a sandbox's.
  void finish();

  // Drops the run's changed items in which git has only put such content, in this work tree or another.
  void excuse_checkouts(const std::string& run);

  // `content` may be absent.
  bool has(const std::string& path, const Content& content);
  // For what the protected file itself holds, before it is replaced.
  void remember(const std::string& path, const Content& content) const;

  // For a run that was killed. Returns the tips as they are now.
  Tips disown_tips_since(const Tips& before) const;

 private:
  Tips list_tips() const;
  const Strings& trusted_tips();
  bool tip_has(const std::string& tip, const std::string& relative, const Content& content) const;

  const ReviewStore store_;
  const GitLayout layout_;
  const HostGit git_;
  std::mutex mutex_;
  std::optional<Tips> before_;
  std::optional<Strings> trusted_;
};

}  // namespace cordon
