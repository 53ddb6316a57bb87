#include "policy/rules/policy.h"

#include <array>

namespace cordon {

Environment tool_environment(const ToolPolicy& tool, const Environment& callers) {
  constexpr std::array kUsualVariables{"LANG", "LANGUAGE", "LC_*",    "TERM",    "COLORTERM", "NO_COLOR",
                                       "TZ",   "USER",     "LOGNAME", "COLUMNS", "LINES"};
  EnvironmentRules filter = tool.caller_variables;
  if (!filter.allow) filter.allow = Strings(kUsualVariables.begin(), kUsualVariables.end());
  // The caller's proxy token is of no use to the tool, and its loader variables would run the caller's code.
  filter.deny.insert(filter.deny.end(), {"LD_*", "GCONV_PATH", "*_PROXY", "*_proxy"});
  Environment environment = filter_environment(callers, filter, tool.policy.network).passed;
  for (const auto& [name, value] : certificate_variables(environment)) environment.erase(name);
  for (const auto& [name, value] : tool.policy.environment) environment[name] = value;
  return environment;
}

}  // namespace cordon
