#include "cli/flags/profile_choice.h"

#include "policy/profile/profile.h"

namespace cordon {

Settings ProfileChoice::load(const HostEnv& host, const std::string& command,
                             const std::optional<std::string>& workdir) const {
  if (named.empty()) return load_settings(host, std::nullopt, command, workdir, bases);
  Strings earlier = bases;
  earlier.insert(earlier.end(), named.begin(), named.end() - 1);
  return load_settings(host, named.back(), command, workdir, earlier);
}

}  // namespace cordon
