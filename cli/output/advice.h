#pragma once

#include "supervisor/run_log.h"

namespace cordon {

// What the footer says beneath a refusal: the narrowest way to allow it, and what it means for git. Printable.
Strings advice_for(const CountedDenial& entry, const Policy& policy, const HostEnv& host,
                   const std::vector<Fix>& granted = {});

}  // namespace cordon
