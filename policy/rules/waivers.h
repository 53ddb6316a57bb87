#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string_view>

#include "base/text.h"

// The guarantees by name, and the losses that the user has accepted.
namespace cordon {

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

inline std::string_view guarantee_name(Guarantee guarantee) {
  return kGuarantees.at(static_cast<std::size_t>(guarantee)).name;
}

struct Waivers {
  std::set<Guarantee> guarantees;
  bool limits = false;

  bool has(Guarantee guarantee) const { return guarantees.contains(guarantee); }
};

// Throws Error for a name that cannot be waived.
Waivers parse_waivers(const Strings& names);

}  // namespace cordon
