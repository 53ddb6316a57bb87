#include "policy/rules/guarantees.h"

#include <algorithm>

#include "base/error.h"
#include "policy/rules/landlock_abi.h"

namespace cordon {
namespace {

struct Gap {
  std::string reason;
  std::string remedy;
};

bool has_active(const Policy& policy, bool hiding) {
  return std::ranges::any_of(policy.files.restrictions, [&](const Restriction& rule) { return rule.hides == hiding; });
}

// What stops the guarantee from holding, if anything does.
std::optional<Gap> find_gap(Guarantee guarantee, const Policy& policy, const HostAbilities& host) {
  const Gap no_landlock{host.landlock_abi == 0 ? "this kernel has no Landlock" : "Landlock is too old (ABI 1)",
                        "use Linux 5.19 or later, with landlock in its lsm= list"};
  const Gap no_supervisor{host.supervision_problem, host.supervision_remedy};
  const Gap no_traps =
      host.can_supervise ? Gap{"--watch none turns file traps off", "use --watch writes"} : no_supervisor;
  const bool traps_files = watch_on_host(policy, host) != Watch::none;
  const auto unless = [](bool holds, const Gap& gap) { return holds ? std::nullopt : std::optional(gap); };
  if (host.landlock_abi < kOldestLandlockAbi) return no_landlock;
  const bool by_name = guarantee == Guarantee::protect || (guarantee == Guarantee::handover && policy.repository) ||
                       (guarantee == Guarantee::hide && policy.files.hides_by_name);
  if (by_name && !policy.files.case_blind_tree.empty()) {
    return Gap{policy.files.case_blind_tree + " ignores case, so a rule could be dodged by another spelling",
               "move the project to a Linux file system"};
  }
  switch (guarantee) {
    case Guarantee::read_fence:
    case Guarantee::write_fence:
      return std::nullopt;
    case Guarantee::metadata:
      return unless(traps_files || (policy.files.read_only && policy.tmpdir.empty()), no_traps);
    case Guarantee::protect:
      return unless(traps_files || !has_active(policy, false), no_traps);
    case Guarantee::handover:
      return unless(traps_files || !policy.repository || !policy.may_write(policy.repository->common_dir), no_traps);
    case Guarantee::hide:
      return unless(traps_files || !policy.files.hides_by_name, no_traps);
    case Guarantee::egress:
      return std::nullopt;  // without a supervisor no IP socket can be made
    case Guarantee::sockets:
      return unless(host.can_supervise || host.landlock_abi >= abi::kResolveUnix, no_supervisor);
    case Guarantee::processes:
      return unless(host.can_supervise || host.landlock_abi >= abi::kScopes, no_supervisor);
  }
  return no_landlock;
}

}  // namespace

std::string_view standing_name(Standing standing) {
  constexpr std::array<std::string_view, 4> kNames{"enforced", "not-asked", "waived", "unavailable"};
  return kNames.at(static_cast<std::size_t>(standing));
}

Guarantees assess_guarantees(const Policy& policy, const HostAbilities& host) {
  Guarantees result;
  for (const GuaranteeInfo& info : kGuarantees) {
    GuaranteeStatus& status = result.emplace_back(GuaranteeStatus{.info = &info});
    if (!policy.confined()) {
      status = {&info, Standing::not_asked, "the run is unconfined"};
    } else if (info.guarantee == Guarantee::egress && policy.network.mode == NetworkMode::open) {
      status = {&info, Standing::not_asked, "the network is open"};
    } else if (const std::optional<Gap> gap = find_gap(info.guarantee, policy, host)) {
      const bool by_watch = policy.watch == Watch::none && host.landlock_abi >= kOldestLandlockAbi &&
                            (info.guarantee == Guarantee::protect || info.guarantee == Guarantee::metadata ||
                             info.guarantee == Guarantee::handover);
      const bool waived = by_watch || policy.waivers.has(info.guarantee) ||
                          (info.guarantee == Guarantee::handover && policy.waivers.has(Guarantee::protect));
      status = {&info, waived ? Standing::waived : Standing::unavailable, gap->reason, gap->remedy};
    }
  }
  return result;
}

void require_guarantees(const Guarantees& guarantees) {
  const auto first = std::ranges::find(guarantees, Standing::unavailable, &GuaranteeStatus::standing);
  if (first == guarantees.end()) return;
  const Strings names = guarantee_names(guarantees, Standing::unavailable);
  throw Error("guarantee-unavailable", "cannot enforce " + join(names, ", ") + ": " + first->reason,
              first->remedy + "; or accept the loss with --waive " + join(names, " --waive "));
}

Strings guarantee_names(const Guarantees& guarantees, Standing standing) {
  Strings names;
  for (const GuaranteeStatus& status : guarantees) {
    if (status.standing == standing) names.emplace_back(status.info->name);
  }
  return names;
}

}  // namespace cordon
