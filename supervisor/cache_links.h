#pragma once

#include "policy/rules/policy.h"

namespace cordon {

// Makes the folders and symlinks that the policy plans in the workspace's cache. A sandbox writes there, so no symlink
// is followed on the way. What cannot be made is passed over: the tool then downloads, or does without.
void prepare_workspace_cache(const Policy& policy);

}  // namespace cordon
