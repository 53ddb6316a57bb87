#pragma once

#include "base/host_env.h"
#include "policy/profile/settings.h"
#include "policy/rules/policy.h"

namespace cordon {

// Adds the user's toolchains to a policy that is otherwise whole: their settings, registries and caches, and the
// phantoms of masked files. It may raise the watch level. Throws Error.
void add_toolchains(Policy& policy, const Settings& settings, const HostEnv& host);

// The tool configs and login stores that the sandbox reads as copies.
Strings copied_files(const FilePolicy& files);

}  // namespace cordon
