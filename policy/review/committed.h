#pragma once

#include "policy/review/known.h"

// A run can stage or commit a protected file without touching it. The user's next checkout would then write it.
namespace cordon {

// Makes an item of each such file in the index, and of each in the run's commits that git itself would run or obey.
void save_committed(const ReviewStore& store, const std::string& run, const Policy& policy, KnownContent& known,
                    const HostGit& git);

}  // namespace cordon
