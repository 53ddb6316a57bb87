#pragma once

#include <nlohmann/json_fwd.hpp>

#include "policy/rules/network.h"

namespace cordon {

// One line for the banner, and the form that the record and --dry-run show. Neither holds a secret.
std::string network_summary(const NetworkPolicy& policy);
nlohmann::ordered_json network_json(const NetworkPolicy& policy);

}  // namespace cordon
