#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "policy/build/build.h"
#include "supervisor/workspace_cache.h"

namespace cordon {
namespace {

struct CacheFlags {
  std::optional<std::string> workspace;
  bool all = false;
  bool deleted = false;
  bool json = false;
};

std::string size_text(std::uint64_t bytes) {
  return fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
}

int list(const CacheFlags& flags) {
  const HostEnv host = HostEnv::capture();
  std::vector<Strings> rows{{"WORKSPACE", "SIZE", "CACHE"}};
  auto entries = nlohmann::ordered_json::array();
  for (const WorkspaceCache& cache : list_workspace_caches(host)) {
    rows.push_back({host.display(cache.workspace), size_text(cache.bytes), host.display(cache.directory)});
    entries.push_back({{"workspace", cache.workspace}, {"bytes", cache.bytes}, {"directory", cache.directory}});
  }
  if (flags.json) {
    print_json(entries);
  } else if (entries.empty()) {
    print_line("no workspace has a cache");
  } else {
    print_table(rows);
  }
  return 0;
}

int clean(const CacheFlags& flags) {
  const HostEnv host = HostEnv::capture();
  const std::string workspace = canonical_path(join_path(host.cwd, flags.workspace.value_or(".")));
  Strings removed;
  Strings in_use;
  std::uint64_t bytes = 0;
  for (const WorkspaceCache& cache : flags.deleted ? list_orphaned_caches(host) : list_workspace_caches(host)) {
    if (!flags.all && !flags.deleted && cache.workspace != workspace) continue;
    const bool gone = remove_workspace_cache(cache);
    (gone ? removed : in_use).push_back(cache.workspace);
    if (gone) bytes += cache.bytes;
  }
  for (const std::string& busy : in_use) print_warning("kept the cache of " + busy + ", which a run is using");
  if (flags.json) print_json({{"removed", removed}, {"in_use", in_use}, {"bytes", bytes}});
  if (!flags.json) print_line(fmt::format("removed {}, {}", counted(removed.size(), "cache"), size_text(bytes)));
  return in_use.empty() ? 0 : 1;
}

void define(Command& command) {
  auto& flags = command.make_state<CacheFlags>();
  command.examples = {"cordon cache list", "cordon cache clean --all"};
  Command& lister = command.subcommand("list", "Show each workspace's cache");
  lister.flag("--json", flags.json, "Print JSON");
  lister.action = [&flags] { return list(flags); };
  Command& cleaner = command.subcommand("clean", "Remove a workspace's cache");
  cleaner.positional("WORKSPACE", flags.workspace, "By default the current directory");
  cleaner.flag("--all", flags.all, "Every workspace's");
  cleaner.flag("--deleted", flags.deleted, "Those of the workspaces that no longer exist");
  cleaner.flag("--json", flags.json, "Print JSON");
  cleaner.action = [&flags] { return clean(flags); };
}

const Subcommand kCache{"cache", "List or remove the per-workspace caches", define};

}  // namespace
}  // namespace cordon
