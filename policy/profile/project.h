#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/profile/store.h"

// A project's own profile, and the user's trust in one version of it.
namespace cordon {

inline constexpr const char* kProjectFile = ".cordon.json";

struct ProjectPolicy {
  std::string directory;                // canonical
  std::vector<PinnedProfile> profiles;  // in the order of merging, so the project's own file is last
  std::string trusted_at;

  std::string file() const { return directory + "/" + kProjectFile; }
  // Of every file's bytes, in order. It is the same in every checkout.
  std::string digest() const;
  // The first of its files that is no longer what was pinned.
  std::optional<std::string> changed_file() const;
};

// The top of the repository that holds `workspace`, or else `workspace` itself.
std::string project_top(const HostEnv& host, const std::string& workspace);

// Makes the relative paths of one of a project's files start at its top, in whichever directory of it `workspace` is.
// Drops a grant that leaves the project by a symlink, since that can change while the digest stays.
void anchor_paths(Node& profile, const std::string& top, const std::string& workspace, Strings& notices);

// The rest throw Error.

// The trusted project nearest above `workspace`. Nothing that a run could have written takes part in finding it.
std::optional<ProjectPolicy> trusted_project(const HostEnv& host, const std::string& workspace);
std::vector<ProjectPolicy> trusted_projects(const HostEnv& host);

void save_trust(const HostEnv& host, const ProjectPolicy& project);
// False if it was not trusted.
bool revoke_trust(const HostEnv& host, const std::string& directory);

}  // namespace cordon
