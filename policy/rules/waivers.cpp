#include "policy/rules/waivers.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace cordon {
namespace {

constexpr auto kTable = std::to_array<GuaranteeInfo>({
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
    {Guarantee::handover, "handover",
     "your everyday git in the repository runs nothing that the sandbox wrote, and writes nothing outside the project"},
});

}  // namespace

constinit const std::span<const GuaranteeInfo> kGuarantees = kTable;

Waivers parse_waivers(const Strings& names) {
  Waivers waivers;
  for (const std::string& name : names) {
    const auto info = std::ranges::find(kGuarantees, name, &GuaranteeInfo::name);
    if (info != kGuarantees.end()) {
      waivers.guarantees.insert(info->guarantee);
    } else if (name == "limits") {
      waivers.limits = true;
    } else {
      std::string known;
      for (const GuaranteeInfo& each : kGuarantees) known.append(each.name).append(", ");
      throw Error("unknown-guarantee", "there is no guarantee called " + shell_word(name),
                  "use one of " + known + "limits");
    }
  }
  return waivers;
}

}  // namespace cordon
