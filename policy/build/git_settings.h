#pragma once

#include "base/subprocess.h"
#include "policy/rules/git_access.h"

namespace cordon {

// Fills in what `access` takes from git's config, as git on the host reads it for the policy's repository. It leaves
// out what a sandbox could have written and the user has not accepted. A failure becomes a notice.
void read_git_settings(GitAccess& access, const Policy& policy, const HostEnv& host, const Writable& writable);

// The user's own variables, for git, ssh or a signing program on the host: none leads to a repository, to a terminal
// or to a program that a sandbox could have changed.
Environment git_helper_environment(const HostEnv& host, const Writable& writable);

}  // namespace cordon
