#pragma once

#include <optional>
#include <string>

#include "base/host_env.h"
#include "policy/rules/policy.h"

// Finds out, without running git, where a repository keeps its parts.
namespace cordon {

std::optional<GitLayout> find_repository(const std::string& directory);

// What git on the host would run or obey, in the repository, its worktrees and its submodules.
struct GitTrustedPaths {
  Strings git_dirs;  // but for those inside another
  Strings configs;
  Strings hook_dirs;
  Strings others;
  Strings submodule_pointers;  // those among the others that are right as they are
};
GitTrustedPaths git_trusted_paths(const GitLayout& layout, const HostEnv& host);

struct GitUserFiles {
  Strings configs;     // the user's own, and what they include
  Strings data;        // ignore, attribute and template files that those name
  Strings hook_paths;  // core.hooksPath; a relative one starts at each work tree
};
GitUserFiles git_user_files(const HostEnv& host);

}  // namespace cordon
