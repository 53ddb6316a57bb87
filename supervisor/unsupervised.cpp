#include "supervisor/unsupervised.h"

#include <algorithm>

#include "child/host_probe.h"
#include "child/launch.h"
#include "supervisor/run_directories.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

// Using `wrap` accepts the loss of what only a supervisor gives, but not of the read and write fences, or of a rule
// that was asked for.
void require_essentials(const Policy& policy, Guarantees guarantees) {
  const bool asked_to_protect = std::ranges::any_of(policy.files.restrictions, [](const Restriction& rule) {
    return !rule.hides && rule.lifting == Lifting::by_its_author;
  });
  std::erase_if(guarantees, [&](const GuaranteeStatus& status) {
    const Guarantee guarantee = status.info->guarantee;
    return guarantee == Guarantee::metadata || guarantee == Guarantee::sockets || guarantee == Guarantee::processes ||
           guarantee == Guarantee::handover || (guarantee == Guarantee::protect && !asked_to_protect);
  });
  require_guarantees(guarantees);
}

}  // namespace

int run_unsupervised(Settings settings, const HostEnv& host, const Strings& argv, bool dry_run,
                     const std::function<void(const Policy&, const Assessment&)>& on_start) {
  const auto resolved = ResolvedPolicy::without_supervisor(std::move(settings), host, argv);
  const Policy& policy = resolved.policy();
  HostAbilities abilities = probe_host();
  abilities.can_supervise = false;
  abilities.supervision_problem = "`cordon wrap` has no supervisor";
  abilities.supervision_remedy = "use `cordon run`";
  const Assessment assessment{abilities, assess_guarantees(policy, abilities)};
  require_essentials(policy, assessment.guarantees);
  if (dry_run) {
    on_start(policy, assessment);
    return 0;
  }
  ProcessState process = ProcessState::capture(false);
  RunDirectories directories(policy, host);
  // The command holds the lock on its temporary directory, which a later run removes once that is free.
  if (directories.lock_fd() >= 0) process.fds.push_back({directories.lock_fd(), directories.lock_fd()});
  LaunchPlan plan(policy.executable, policy.argv, policy.environment, policy.cwd == host.cwd ? "" : policy.cwd,
                  std::move(process));
  plan.confine(Plan(policy, abilities));
  on_start(policy, assessment);
  int no_channel = -1;
  throw plan.describe(plan.execute(no_channel));
}

}  // namespace cordon
