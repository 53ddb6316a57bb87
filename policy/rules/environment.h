#pragma once

#include <string>
#include <string_view>

#include "base/host_env.h"
#include "policy/rules/network.h"

namespace cordon {

struct EnvironmentRules {
  std::optional<Strings> allow;  // names or wildcards; when set, nothing else passes
  Strings deny;
  Strings forward;  // --env and environment.forward_vars: passed even if they look like secrets
  std::map<std::string, std::string> set;
  std::map<std::string, std::string> secrets;  // variable name -> credential key; the real value is handed over
};

bool looks_secret(std::string_view name, std::string_view value);

struct FilteredEnvironment {
  Environment passed;
  Strings withheld;  // names that --env would forward
};

FilteredEnvironment filter_environment(const Environment& source, const EnvironmentRules& settings,
                                       const NetworkPolicy& network);

// Certificate files and directories that the environment names.
Environment certificate_variables(const Environment& environment);
Strings certificate_paths(const Environment& environment);

}  // namespace cordon
