#include "tiers/assessment.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "child/host_probe.h"
#include "policy/build/git_layout.h"
#include "policy/build/network_report.h"
#include "policy/build/policy_json.h"
#include "tiers/under_ceiling.h"
#include "tiers/worktree_policy.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

void restate_for_container(const ContainerPlan& plan, Guarantees& guarantees) {
  for (GuaranteeStatus& status : guarantees) {
    const GuaranteeInfo* info = status.info;
    status = {info};
    if (std::ranges::count(plan.waived, info->guarantee) > 0) {
      status = {info, Standing::waived, "a container cannot keep the policy's rule"};
    } else if (info->guarantee == Guarantee::protect) {
      status = {info, Standing::not_asked, "a container protects only the paths that exist at the start"};
    } else if (info->guarantee == Guarantee::handover) {
      status = {info, Standing::not_asked, "a container can write anything in a git directory"};
    } else if (info->guarantee == Guarantee::egress && plan.network != "none") {
      status = {info, Standing::not_asked, "the container's network is " + plan.network};
    }
  }
}

Availability probe_worktree(const Policy& policy, const HostEnv& host) {
  if (!find_trusted_program("git", host.get("PATH"), plantable(policy, host))) {
    return {"git-not-installed", "git is not on PATH", "install git"};
  }
  if (find_repository(policy.workspace)) return {};
  return {"not-a-repository", policy.workspace + " is in no git repository", "run `git init` and commit"};
}

Availability probe_sandbox() {
  const HostAbilities abilities = probe_host();
  if (abilities.landlock_abi < kOldestLandlockAbi) {
    return {"landlock-unavailable", "this kernel has no Landlock of ABI 2 or later",
            "use Linux 5.19 or later, with landlock in its lsm= list"};
  }
  if (!abilities.can_supervise)
    return {"supervisor-unavailable", abilities.supervision_problem, abilities.supervision_remedy};
  return {.detail = fmt::format("Landlock ABI {}", abilities.landlock_abi)};
}

Availability probe_container(const ContainerSettings& settings, const Policy& policy, const HostEnv& host) {
  const RuntimeProbe probe = probe_runtime(host, settings.runtime, plantable(policy, host));
  if (!probe.runtime) return {probe.reason, probe.detail, probe.remedy};
  const ContainerRuntime& runtime = *probe.runtime;
  const bool drops_limit = (settings.memory && runtime.ignores_memory) || (settings.cpus && runtime.ignores_cpus);
  if (drops_limit && !policy.waivers.limits) {
    return {"runtime-cannot-limit", runtime.name + " has no cgroup here, and would ignore `memory` or `cpus`",
            "delegate cgroup v2 to this user, or accept the loss with --waive limits"};
  }
  return {.detail = runtime.path, .runtime = runtime};
}

// An unconfined tier keeps no rule, so one that the user wrote is refused unless it is waived. Throws Error.
void refuse_rules_without_sandbox(const Settings& settings, const Policy& policy) {
  if (policy.confined()) return;
  // A flag overrides a profile, but not another flag.
  const bool by_flag =
      (settings.mode && settings.mode->origin.is_flag()) || (settings.tier && settings.tier->origin.is_flag());
  const auto check = [&](const Origin& origin, std::optional<Guarantee> guarantee) {
    if ((by_flag && !origin.is_flag()) || (guarantee && policy.waivers.has(*guarantee))) return;
    throw Error("isolation-rule-unenforceable",
                fmt::format("the tier {} confines nothing, so it cannot keep the rule from {}", tier_name(policy.tier),
                            origin.text()),
                !guarantee ? "leave that out, or use the sandbox tier"
                           : "use the sandbox tier, or accept the loss with --waive " +
                                 std::string(guarantee_name(*guarantee)));
  };
  for (const RestrictionSetting& rule : settings.filesystem.hide) {
    if (!rule.built_in && rule.origin.kind != Origin::Kind::cordon) check(rule.origin, Guarantee::hide);
  }
  for (const RestrictionSetting& rule : settings.filesystem.protect) {
    if (!rule.built_in) check(rule.origin, Guarantee::protect);
  }
  const NetworkSettings& network = settings.network;
  if (network.block == true) check(network.block_origin, Guarantee::egress);
  for (const SourcedList* list : {&network.allow_domains, &network.deny_domains}) {
    for (const Sourced& entry : *list) check(entry.origin, Guarantee::egress);
  }
  for (const Sourced& entry : network.credentials) check(entry.origin, {});
  for (const Sourced& entry : settings.broker.blocked_commands) check(entry.origin, {});
  if (settings.rollback.enabled) check(Origin::flag("--rollback"), {});
}

}  // namespace

Assessment assess_policy(const Settings& settings, const Policy& run, const Policy& project, const HostEnv& host) {
  refuse_rules_without_sandbox(settings, run);
  Assessment assessment{.abilities = probe_host()};
  assessment.guarantees = assess_guarantees(run, assessment.abilities);
  if (run.tier == Tier::container) {
    assessment.container = plan_container(settings, run, project, host);
    restate_for_container(*assessment.container, assessment.guarantees);
  }
  return assessment;
}

bool isolates_versions(const TierInfo& tier, const Settings& settings) {
  return tier.versions == Versions::isolated || tier.versions == Versions::isolated_in_repository ||
         (tier.versions == Versions::isolated_on_request && settings.worktree);
}

Json assessment_json(const Policy& policy, const Assessment& assessment) {
  Json result = policy_json(policy, assessment.abilities, assessment.guarantees);
  if (!assessment.container) return result;
  const ContainerPlan& plan = *assessment.container;
  for (const char* key : {"writable_roots", "grants", "protect", "hide"}) result[key] = Json::array();
  Json mounts = Json::array();
  for (const Mount& mount : plan.mounts.mounts) {
    const bool writable = mount.kind == MountKind::writable;
    mounts.push_back({{"source", mount.source.empty() ? Json() : Json(mount.source)},
                      {"target", mount.target},
                      {"writable", writable}});
    if (writable) result["writable_roots"].push_back(mount.source);
  }
  result["rights"] = rights_json(container_rights(policy, plan));
  result["watch"] = watch_name(Watch::none);
  result["network"] = network_json({.mode = plan.network == "none" ? NetworkMode::off : NetworkMode::open});
  result["container"] = {
      {"image", plan.image}, {"network", plan.network}, {"mounts", mounts}, {"variables", plan.forwarded}};
  return result;
}

void Availability::require(Tier tier) const {
  if (!reason.empty())
    throw Error(fmt::format("isolation-{}-unavailable", tier_name(tier)), reason + ": " + detail, remedy);
}

Availability probe_tier(Tier tier, const ContainerSettings& container, const Policy& policy, const HostEnv& host) {
  if (tier == Tier::direct) return {};
  if (tier == Tier::worktree) return probe_worktree(policy, host);
  if (tier == Tier::sandbox) return probe_sandbox();
  return probe_container(container, policy, host);
}

}  // namespace cordon
