#include "cli/commands/run_tier.h"

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "cli/commands/run_container.h"
#include "cli/output/output.h"
#include "tiers/assessment.h"
#include "tiers/worktree_policy.h"

namespace cordon {
namespace {

constexpr std::size_t kShortCommit = 10;

void announce(const Worktree& worktree, const HostEnv& host) {
  std::string text =
      fmt::format("cordon: worktree of {} at {}, on the branch {}\n", host.display(worktree.repository().toplevel),
                  worktree.base().substr(0, kShortCommit), worktree.branch());
  const std::string attributes = try_read_file(worktree.path() + "/.gitattributes", std::size_t{1} << 20).value_or("");
  for (const std::string& filter : worktree.skipped_filters()) {
    if (contains(attributes, "filter=" + filter))
      text += labelled_row("note", "checked out without the git filter " + printable(filter));
  }
  print_stderr(text);
}

// Even under --silent, since nothing else says where the work is.
std::string settle(Worktree& worktree, const Policy& policy, const HostEnv& host, bool silent) {
  if (!worktree.remove_if_unchanged()) {
    const std::string branch = worktree.current_branch();
    return fmt::format("cordon: kept the worktree {}, on {}\n", host.display(worktree.path()),
                       branch.empty() ? "no branch" : "the branch " + printable(branch));
  }
  if (!policy.cache_dir.empty()) remove_tree(std::string(parent_path(policy.cache_dir)));
  return silent ? "" : "cordon: the worktree was unchanged, and is removed\n";
}

}  // namespace

int run_in_tier(Settings settings, const HostEnv& host, RunFlags flags) {
  Policy project = build_policy(settings, host, flags.argv);
  refuse_rules_without_sandbox(settings, project);
  std::optional<ContainerRuntime> runtime;
  if (project.tier == Tier::container) {
    plan_container(settings, project, project, host);  // for its refusals, before anything is made
    const Availability availability = probe_tier(project.tier, settings.container, project, host);
    availability.require(project.tier);
    runtime = availability.runtime;
  }
  const auto run = [&](const Policy& policy) {
    return runtime ? run_in_container(settings, policy, project, *runtime, host, flags)
                   : run_policy(settings, policy, host, flags).exit_status;
  };
  if (!needs_worktree(project)) return run(project);
  if (flags.dry_run) {
    project.notices.emplace_back("a real run has a new worktree in place of this workspace");
    return run(project);
  }
  const std::unique_ptr<Worktree> worktree = make_worktree(project, host);
  const Policy policy = move_to_worktree(settings, project, *worktree, host, flags.argv);
  if (!flags.silent) announce(*worktree, host);
  flags.wind_up = [&] { return settle(*worktree, policy, host, flags.silent); };
  return run(policy);
}

}  // namespace cordon
