#pragma once

#include <optional>
#include <string>

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

// --extends and --profile, merged in that order.
struct ProfileChoice {
  Strings bases;
  Strings named;

  // Throws Error.
  Settings load(const HostEnv& host, const std::string& command, const std::optional<std::string>& workdir) const;
};

}  // namespace cordon
