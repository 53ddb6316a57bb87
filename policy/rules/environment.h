#pragma once

#include <string>
#include <string_view>

#include "base/host_env.h"
#include "policy/profile/settings.h"
#include "policy/rules/network.h"

namespace cordon {

bool looks_secret(std::string_view name, std::string_view value);

struct FilteredEnvironment {
  Environment passed;
  Strings withheld;  // names that --env would forward
};

FilteredEnvironment filter_environment(const Environment& source, const EnvironmentSettings& settings,
                                       const NetworkPolicy& network);

// Points package managers and compilers at `cache_dir`.
Environment cache_variables(const std::string& cache_dir);

// Certificate files and directories that the environment names.
Environment certificate_variables(const Environment& environment);
Strings certificate_paths(const Environment& environment);

}  // namespace cordon
