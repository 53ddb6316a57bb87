#pragma once

#include "base/host_env.h"
#include "policy/rules/policy.h"

namespace cordon {

// People keep an agent's settings and skills in a dotfiles directory, and link them into place. This grants reading
// what such a link leads to, if it is protected, so that no run under that rule made it. Call it once the file rules
// are finished.
void grant_linked_settings(Policy& policy, const HostEnv& host);

}  // namespace cordon
