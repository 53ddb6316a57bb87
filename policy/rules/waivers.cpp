#include "policy/rules/waivers.h"

#include <algorithm>

#include "base/error.h"

namespace cordon {

Waivers parse_waivers(const Strings& names) {
  Waivers waivers;
  for (const std::string& name : names) {
    const auto* info = std::ranges::find(kGuarantees, name, &GuaranteeInfo::name);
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
