#pragma once

#include <string>

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

// `argv` may be empty. Looks at the disk but changes nothing. Throws Error.
Policy build_policy(const Settings& asked, const HostEnv& host, const Strings& argv);

// The tier that a mode, a tier and a wish for a worktree add up to. Throws Error if they contradict each other.
Tier resolve_tier(const Settings& settings);

ApprovalRules approval_rules(const Settings& settings);

// --workdir, else the current directory; canonical. Throws Error.
std::string resolve_workspace(const Settings& settings, const HostEnv& host);

// Where the caches of all workspaces are, and the one for this workspace.
std::string workspace_caches_dir(const HostEnv& host);
std::string workspace_cache_dir(const HostEnv& host, const std::string& workspace);

}  // namespace cordon
