#pragma once

#include <vector>

#include "policy/review/concerns.h"
#include "policy/review/host_git.h"

// What `cordon review` does. Failures are thrown as Error, and leave the item waiting.
namespace cordon {

// What matters now. Items that have come to nothing are dropped.
std::vector<Concern> gather_concerns(const ReviewStore& store);

// Makes the search that a run which is live, or was killed, has not made.
void catch_up(const ReviewStore& store, const HostGit& git);

// The runs that were killed before their search.
Strings unchecked_runs(const ReviewStore& store);

// Each returns what the user should know of the result, if anything.
std::string accept(const ReviewStore& store, const Concern& concern, const HostGit& git);
std::string reject(const ReviewStore& store, const Concern& concern, const HostGit& git);

}  // namespace cordon
