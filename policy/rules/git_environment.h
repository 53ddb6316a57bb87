#pragma once

#include <cstdint>
#include <string_view>

#include "base/host_env.h"

namespace cordon {

// Gives every git in a sandbox one setting, as `git -c` would: it outweighs the repository's config, and yields to
// the command's own -c. GIT_CONFIG_KEY_n would not do, since agents drop variables with KEY in their names.
void add_git_config(Environment& environment, std::string_view name, std::string_view value);

// git hands a proxy's login to the user's credential helpers, which fail noisily inside.
void keep_git_from_storing_token(Environment& environment, std::uint16_t proxy_port);

// The variables that tell git on the host where the system's and the user's config are, and no others.
Environment git_config_variables(const HostEnv& host);

// As git reads a boolean.
bool is_git_true(std::string_view value);

}  // namespace cordon
