#pragma once

#include <string>

#include "base/host_env.h"
#include "policy/rules/policy.h"

namespace cordon {

struct Settings;

// Whether the settings or the user's config may call for the supervisor's help. It needs the run's public directory.
bool needs_git_access(const Policy& policy, const Settings& settings, const HostEnv& host);

// Once the policy has its files, network and environment. Throws Error.
void add_git_access(Policy& policy, const Settings& settings, const HostEnv& host);

// For a sandbox inside another. It cannot read the outer run's config files, and git would take that as fatal.
void drop_outer_git_access(Environment& environment);

// Throws Error unless `glob` can name branches or other refs.
void check_push_glob(const Sourced& glob);

}  // namespace cordon
