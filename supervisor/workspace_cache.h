#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/host_env.h"

namespace cordon {

struct WorkspaceCache {
  std::string directory;
  std::string workspace;
  std::uint64_t bytes = 0;
};

std::vector<WorkspaceCache> list_workspace_caches(const HostEnv& host);
// Those whose workspaces have been deleted.
std::vector<WorkspaceCache> list_orphaned_caches(const HostEnv& host);
// False if a run is using it.
bool remove_workspace_cache(const WorkspaceCache& cache);

}  // namespace cordon
