#pragma once

#include <vector>

#include "base/host_env.h"
#include "policy/review/store.h"

namespace cordon {

// Those of the project that the current directory is in.
std::vector<ReviewStore> stores_here(const HostEnv& host);

// Says so if a run in that project was killed before it could search for what it left.
void warn_of_unchecked_runs();

}  // namespace cordon
