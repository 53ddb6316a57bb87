#pragma once

#include <linux/filter.h>

#include <vector>

#include "child/plan.h"

namespace cordon {

using Filter = std::vector<sock_filter>;

// From the table in child/syscalls.def. Throws Error.
Filter compile_filter(const TrapPlan& plan);

}  // namespace cordon
