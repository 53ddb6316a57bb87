#pragma once

#include <memory>

#include "policy/profile/settings.h"
#include "tiers/worktree.h"

namespace cordon {

// Whether a run of this policy gets a worktree. Throws Error if it needs one and is in no repository.
bool needs_worktree(const Policy& project);

// Where a sandbox of this policy, or an earlier one in its project, could have planted a program.
Writable plantable(const Policy& project, const HostEnv& host);

std::unique_ptr<Worktree> make_worktree(const Policy& project, const HostEnv& host);

// The same policy with the worktree as its workspace. Rules about the project's files hold for their copies too.
Policy move_to_worktree(Settings& settings, const Policy& project, const Worktree& worktree, const HostEnv& host,
                        const Strings& argv);

}  // namespace cordon
