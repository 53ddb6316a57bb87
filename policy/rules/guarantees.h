#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policy/rules/policy.h"

namespace cordon {

// What the kernel was found to give, by trying it.
struct HostAbilities {
  int landlock_abi = 0;
  bool can_supervise = false;       // a seccomp listener can be had, and the caller's memory read
  bool can_copy_fds = false;        // pidfd_getfd
  bool refuses_namespaces = false;  // known beforehand; if false, making one may still fail
  std::string supervision_problem;
  std::string supervision_remedy;
};

inline constexpr int kOldestLandlockAbi = 2;

// Nothing is watched without a supervisor.
inline Watch watch_on_host(const Policy& policy, const HostAbilities& host) {
  return host.can_supervise ? policy.watch : Watch::none;
}

enum class Standing : std::uint8_t {
  enforced,
  not_asked,    // the policy itself opens what it would close
  waived,       // lost, and the user accepted that
  unavailable,  // lost, and nobody accepted that
};

struct GuaranteeStatus {
  const GuaranteeInfo* info = nullptr;
  Standing standing = Standing::enforced;
  std::string reason;
  std::string remedy;
};
using Guarantees = std::vector<GuaranteeStatus>;

std::string_view standing_name(Standing standing);

// How each guarantee stands for this policy on this host.
Guarantees assess_guarantees(const Policy& policy, const HostAbilities& host);

// Throws Error, naming each guarantee that is unavailable.
void require_guarantees(const Guarantees& guarantees);

Strings guarantee_names(const Guarantees& guarantees, Standing standing);

}  // namespace cordon
