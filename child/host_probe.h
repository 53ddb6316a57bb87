#pragma once

#include "policy/rules/guarantees.h"

namespace cordon {

// Tries each facility. CORDON_MAX_LANDLOCK_ABI in the environment lowers the ABI, to imitate an older kernel.
HostAbilities probe_host();

}  // namespace cordon
