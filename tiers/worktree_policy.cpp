#include "tiers/worktree_policy.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "policy/build/build.h"
#include "policy/build/file_rules.h"

namespace cordon {
namespace {

void mirror_rules(const Policy& project, const Worktree& worktree, const HostEnv& host, FilesystemSettings& settings) {
  for (const auto* rules : {&project.files.restrictions, &project.files.inactive}) {
    for (const Restriction& rule : *rules) {
      const std::string pattern = rule.pattern.text();
      if (rule.lifting != Lifting::by_its_author || worktree.counterpart(pattern) == pattern) continue;
      (rule.hides ? settings.hide : settings.protect)
          .push_back({.pattern = worktree.counterpart(pattern),
                      .origin = rule.origin,
                      .from_flag = true,
                      .masks = rule.substitute == Substitute::masked});
    }
  }
  for (RestrictionSetting bypass : std::vector(settings.bypass)) {
    if (!bypass.from_flag) continue;
    bypass.pattern = worktree.counterpart(canonical_path(join_path(host.cwd, bypass.pattern)));
    settings.bypass.push_back(std::move(bypass));
  }
}

// The git directory is shared, but the other checkouts' state in it is theirs alone, as is that of runs still to start.
void protect_other_checkouts(const Worktree& worktree, FilePolicy& files) {
  const std::string& common_dir = worktree.repository().common_dir;
  // Not the whole of each directory, since `git gc` takes locks and trims reflogs there.
  for (const char* name : {"HEAD", "index", "commondir", "gitdir", "config.worktree"}) {
    for (const PathPattern& pattern :
         {PathPattern(join_path(common_dir, name)), PathPattern(common_dir + "/worktrees", {"*", name})}) {
      files.restrictions.push_back(
          {.pattern = pattern, .origin = Origin::own("another checkout's state"), .exceptions = {worktree.git_dir()}});
    }
  }
  finish_file_policy(files);
}

}  // namespace

bool needs_worktree(const Policy& project) {
  const bool asked = project.tier == Tier::worktree || project.worktree;
  if (!asked && project.tier != Tier::container) return false;
  if (find_repository(project.workspace)) return true;
  if (!asked) return false;
  throw Error("isolation-worktree-unavailable", "not-a-repository: " + project.workspace + " is in no git repository",
              "run `git init` and commit, or do without a worktree");
}

Writable plantable(const Policy& project, const HostEnv& host) {
  return [&project, worktrees = worktrees_dir(host), home = host.home](const std::string& path) {
    const bool in_project = is_within(path, project.workspace) && !is_within(home, project.workspace);
    return in_project || is_within(path, worktrees) || project.may_write(path);
  };
}

std::unique_ptr<Worktree> make_worktree(const Policy& project, const HostEnv& host) {
  return std::make_unique<Worktree>(host, find_repository(project.workspace).value(), project.workspace,
                                    plantable(project, host));
}

Policy move_to_worktree(Settings& settings, const Policy& project, const Worktree& worktree, const HostEnv& host,
                        const Strings& argv) {
  settings.workdir = worktree.counterpart(project.workspace);
  mirror_rules(project, worktree, host, settings.filesystem);
  Policy moved = build_policy(settings, host, argv);
  if (moved.tier == Tier::sandbox) protect_other_checkouts(worktree, moved.files);
  return moved;
}

}  // namespace cordon
