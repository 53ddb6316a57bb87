#include "supervisor/cache_links.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/toolchains/plan.h"
#include "policy/toolchains/table.h"

namespace cordon {
namespace {

constexpr unsigned kDeepest = 24;
// Lies in a folder that has links to a store's entries.
constexpr const char* kLinkedMark = ".cordon-linked";

Fd open_folder(int directory, const std::string& path, bool make) {
  Fd folder(open_without_links(directory, path.empty() ? "." : path.c_str(), O_PATH | O_DIRECTORY));
  if (folder || !make) return folder;
  folder = duplicate(directory);
  for (const std::string& name : split(path, '/')) {
    ::mkdirat(folder.get(), name.c_str(), 0700);
    folder = Fd(open_without_links(folder.get(), name.c_str(), O_PATH | O_DIRECTORY));
  }
  return folder;
}

void set_link(int cache, const std::string& path, const ToolchainPlan::Link& link) {
  const Fd folder = open_folder(cache, std::string(parent_path(path)), link.wanted);
  const std::string name(base_name(path));
  if (!folder || (read_link(name, folder.get()) == link.target) == link.wanted) return;
  remove_tree(name, folder.get());
  if (link.wanted) (void)!::symlinkat(link.target.c_str(), folder.get(), name.c_str());
}

// Gives `own` a link for each of the store's entries that it lacks, and takes away those that are stale.
class EntryLinker {
 public:
  explicit EntryLinker(const ToolchainPlan::Link& link)
      : link_(link), names_(alternatives(link.entries->names)), skipped_(alternatives(link.entries->skipped)) {}

  void visit(int own, const std::string& hosts, unsigned depth) const {
    const bool any_depth = link_.entries->depth == 0;
    const bool at_entries = any_depth || depth == link_.entries->depth;
    const auto is_skipped = [&](const std::string& name) { return matches_any(skipped_, name); };
    Strings listed = link_.wanted ? list_directory(hosts) : Strings{};
    if (std::ranges::any_of(listed,
                            [&](auto& name) { return is_skipped(name) && !is_directory(join_path(hosts, name)); }))
      listed.clear();
    std::erase_if(listed, is_skipped);
    const Strings present = list_directory(".", own);
    const std::set<std::string> has(present.begin(), present.end());
    const std::set<std::string> wants(listed.begin(), listed.end());
    const auto descend = [&](const std::string& name, bool make) {
      const Fd inner = depth < kDeepest && (any_depth || !at_entries) ? open_folder(own, name, make) : Fd();
      if (inner) visit(inner.get(), join_path(hosts, name), depth + 1);
    };
    for (const std::string& name : listed) {
      const std::string target = join_path(hosts, name);
      if (at_entries && matches_any(names_, name)) {
        if (!has.contains(name)) (void)!::symlinkat(target.c_str(), own, name.c_str());
      } else if (S_ISDIR(link_status_of(target).value_or(FileStatus{}).st_mode)) {
        descend(name, true);
      }
    }
    for (const std::string& name : present) {
      if (wants.contains(name)) continue;
      if (read_link(name, own) == join_path(hosts, name)) ::unlinkat(own, name.c_str(), 0);
      descend(name, false);
    }
  }

 private:
  const ToolchainPlan::Link& link_;
  Strings names_;
  Strings skipped_;
};

void link_entries(int cache, const std::string& path, const ToolchainPlan::Link& link) {
  const Fd folder = open_folder(cache, path, link.wanted);
  if (!folder) return;
  if (link.wanted) {
    ::mknodat(folder.get(), kLinkedMark, S_IFREG | 0600, 0);
  } else if (::unlinkat(folder.get(), kLinkedMark, 0) != 0) {
    return;
  }
  EntryLinker(link).visit(folder.get(), link.target, 1);
}

}  // namespace

void prepare_workspace_cache(const Policy& policy) {
  const Fd cache = open_path(policy.cache_dir, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!cache || !policy.toolchains) return;
  const auto relative = [&](const std::string& path) { return path.substr(policy.cache_dir.size() + 1); };
  // Scripts take it for granted that this exists.
  const auto xdg = policy.environment.find("XDG_CACHE_HOME");
  if (xdg != policy.environment.end() && parent_path(xdg->second) == policy.cache_dir)
    open_folder(cache.get(), relative(xdg->second), true);
  for (const ToolchainPlan::Link& link : policy.toolchains->links)
    (link.entries != nullptr ? link_entries : set_link)(cache.get(), relative(link.path), link);
}

}  // namespace cordon
