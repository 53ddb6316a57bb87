#pragma once

#include <optional>

#include <nlohmann/json_fwd.hpp>

#include "base/error.h"
#include "policy/rules/guarantees.h"
#include "tiers/container.h"

// What a policy amounts to in its tier, on this host.
namespace cordon {

struct Assessment {
  HostAbilities abilities;
  Guarantees guarantees;
  std::optional<ContainerPlan> container;
};

// `run` is `project` moved into its worktree, or the same policy. Throws Error for a rule that the tier would drop.
Assessment assess_policy(const Settings& settings, const Policy& run, const Policy& project, const HostEnv& host);

bool isolates_versions(const TierInfo& tier, const Settings& settings);

// policy_json, with a container's mounts in place of the grants.
nlohmann::ordered_json assessment_json(const Policy& policy, const Assessment& assessment);

struct Availability {
  std::string reason;  // kebab-case; empty if the tier is available
  std::string detail;
  std::string remedy;
  std::optional<ContainerRuntime> runtime;

  // Throws isolation-TIER-unavailable.
  void require(Tier tier) const;
};

// Tries what the tier needs, for the workspace of `policy`.
Availability probe_tier(Tier tier, const ContainerSettings& container, const Policy& policy, const HostEnv& host);

}  // namespace cordon
