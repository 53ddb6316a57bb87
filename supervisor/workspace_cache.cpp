#include "supervisor/workspace_cache.h"

#include <sys/file.h>

#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/build.h"

namespace cordon {
namespace {

std::uint64_t disk_usage(const std::string& directory) {
  namespace fs = std::filesystem;
  std::uint64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    bytes += static_cast<std::uint64_t>(link_status_of(entry->path()).value_or(FileStatus{}).st_blocks) * 512;
  }
  return bytes;
}

std::vector<WorkspaceCache> list_caches(const HostEnv& host, bool only_orphaned) {
  std::vector<WorkspaceCache> caches;
  for (const std::string& name : list_directory(workspace_caches_dir(host))) {
    const std::string directory = join_path(workspace_caches_dir(host), name);
    const std::string workspace = try_read_file(directory + "/workspace", PATH_MAX).value_or("");
    if (only_orphaned && (workspace.empty() || exists(workspace) || errno != ENOENT)) continue;
    caches.push_back({directory, workspace, disk_usage(directory + "/cache")});
  }
  return caches;
}

}  // namespace

std::vector<WorkspaceCache> list_workspace_caches(const HostEnv& host) {
  return list_caches(host, false);
}

std::vector<WorkspaceCache> list_orphaned_caches(const HostEnv& host) {
  return list_caches(host, true);
}

bool remove_workspace_cache(const WorkspaceCache& cache) {
  const Fd directory = open_path(cache.directory, O_RDONLY | O_DIRECTORY);
  if (::flock(directory.get(), LOCK_EX | LOCK_NB) != 0) return false;
  if (!remove_tree(cache.directory)) throw_errno("cache-not-removed", "remove " + cache.directory);
  return true;
}

}  // namespace cordon
