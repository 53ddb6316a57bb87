#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string_view>

#include "base/text.h"

// The guarantees by name, and the losses that the user has accepted.
namespace cordon {

enum class Guarantee : std::uint8_t {
  read_fence,
  write_fence,
  metadata,
  protect,
  hide,
  egress,
  sockets,
  processes,
  handover
};

struct GuaranteeInfo {
  Guarantee guarantee;
  std::string_view name;
  std::string_view promise;
};

// In the order of the enumerators.
extern const std::span<const GuaranteeInfo> kGuarantees;

inline std::string_view guarantee_name(Guarantee guarantee) {
  return kGuarantees[static_cast<std::size_t>(guarantee)].name;
}

struct Waivers {
  std::set<Guarantee> guarantees;
  bool limits = false;

  bool has(Guarantee guarantee) const { return guarantees.contains(guarantee); }
};

// Throws Error for a name that cannot be waived.
Waivers parse_waivers(const Strings& names);

}  // namespace cordon
