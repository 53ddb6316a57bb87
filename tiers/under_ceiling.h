#pragma once

#include "policy/build/rights.h"
#include "tiers/container.h"

// Holds settings and policies to the ceiling. What the user asked for is refused if it lies above; what cordon offers
// unasked, and saved approvals, are left out with a notice. Everything here throws Error.
namespace cordon {

// Adds the rules of this machine's ceiling to the settings, unless they are under one already.
Settings under_ceiling(Settings settings, const HostEnv& host);
Settings under_ceiling(Settings settings, std::shared_ptr<const Ceiling> limits);

// Also sets the policy's `ceiling` and `rights`. `frame` is that of the project, before any move to a worktree.
void hold_to_ceiling(Policy& policy, const Settings& settings, RunRights frame);
SandboxRights hold_to_ceiling(NetworkPolicy& network, const Settings& settings, Strings& notices);

void require_within_ceiling(const Ceiling* ceiling, const std::vector<SandboxRights>& sandboxes);
void require_within_ceiling(const Ceiling* ceiling, const Right& right);

RunRights container_rights(const Policy& policy, const ContainerPlan& plan);

}  // namespace cordon
