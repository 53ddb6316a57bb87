#pragma once

#include <linux/filter.h>

#include <vector>

#include "policy/rules/guarantees.h"
#include "policy/rules/policy.h"

namespace cordon {

using Filter = std::vector<sock_filter>;

// What a filter must do, given a policy and a host.
struct FilterNeeds {
  bool supervised = false;
  int landlock_abi = 0;
  Watch watch = Watch::none;
  bool trap_listings = false;
  bool trap_exec = false;
  bool trap_every_socket = false;  // without pidfd_getfd the supervisor makes each socket, to keep a copy
  bool network_open = false;
  bool nothing_writable = false;

  auto operator<=>(const FilterNeeds&) const = default;
};

FilterNeeds filter_needs(const Policy& policy, const HostAbilities& host);

// Throws Error.
Filter compile_filter(const FilterNeeds& needs);

}  // namespace cordon
