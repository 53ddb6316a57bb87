#pragma once

#include <optional>
#include <string>

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

// Reads config.json, then the profile with all that it extends. With no `profile` named, a profile called like
// the command is used if there is one, else `default`. Flags are added to the result afterwards. Throws Error.
// No profile's name may lead into `workdir` (by default the current directory), and each file read is protected.
// A trusted project's policy comes after a profile that the command picked, and before `earlier` and a named one.
Settings load_settings(const HostEnv& host, const std::optional<std::string>& profile, const std::string& command_name,
                       const std::optional<std::string>& workdir = std::nullopt, const Strings& earlier = {});

// Expands ~, $HOME, $WORKDIR, $TMPDIR, $UID, $XDG_* and other variables of the host in a profile's path or value.
// $$ is a dollar sign. Empty if it names a variable that is unset.
std::optional<std::string> expand_variables(const std::string& text, const HostEnv& host, const std::string& workspace,
                                            const std::string& tmpdir);

}  // namespace cordon
