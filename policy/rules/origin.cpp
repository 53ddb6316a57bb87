#include "policy/rules/origin.h"

namespace cordon {

std::string Origin::text() const {
  switch (kind) {
    case Kind::profile:
      return "profile " + name;
    case Kind::group:
      return "group " + name;
    case Kind::network_profile:
      return "network profile " + name;
    case Kind::tool:
      return "tool " + name;
    case Kind::saved_approval:
      return "saved approval";
    case Kind::live_grant:
      return "cordon allow";
    default:
      return name;
  }
}

}  // namespace cordon
