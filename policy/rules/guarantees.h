#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policy/rules/policy.h"

namespace cordon {

// What the kernel was found to give, by trying it.
struct HostAbilities {
  int landlock_abi = 0;
  bool can_supervise = false;  // a seccomp listener can be had, and the caller's memory read
  bool can_copy_fds = false;   // pidfd_getfd
  std::string supervision_problem;
  std::string supervision_remedy;
};

inline constexpr int kOldestLandlockAbi = 2;

enum class Guarantee : std::uint8_t { read_fence, write_fence, metadata, protect, hide, egress, sockets, processes };

struct GuaranteeInfo {
  Guarantee guarantee;
  std::string_view name;
  std::string_view promise;
};

inline constexpr std::array<GuaranteeInfo, 8> kGuarantees{{
    {Guarantee::read_fence, "read-fence", "nothing outside the grants is read"},
    {Guarantee::write_fence, "write-fence",
     "nothing outside the grants is created, written, truncated, renamed or removed"},
    {Guarantee::metadata, "metadata",
     "mode, owner, times, xattrs and inode flags outside the writable paths cannot change"},
    {Guarantee::protect, "protect", "named paths inside a writable tree cannot change, whether or not they exist yet"},
    {Guarantee::hide, "hide", "named paths inside a granted tree cannot be read"},
    {Guarantee::egress, "egress", "no packet leaves but by an allowed route, for every protocol and DNS too"},
    {Guarantee::sockets, "sockets", "the host's unix sockets and loopback services are closed"},
    {Guarantee::processes, "processes",
     "no signal, ptrace or SysV IPC reaches outside, and no input is injected into the terminal"},
}};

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

// Throws Error for a name that cannot be waived.
void check_waivers(const Strings& waivers);

// How each guarantee stands for this policy on this host. Throws Error for an unknown name in --waive.
Guarantees assess_guarantees(const Policy& policy, const HostAbilities& host);

// Throws Error, naming each guarantee that is unavailable.
void require_guarantees(const Guarantees& guarantees);

Strings guarantee_names(const Guarantees& guarantees, Standing standing);

}  // namespace cordon
