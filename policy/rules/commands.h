#pragma once

#include <string>

#include "base/host_env.h"
#include "policy/profile/settings.h"
#include "policy/rules/verdict.h"

namespace cordon {

inline constexpr const char* kSessionCaller = "session";

// Beside the shims' directory. bash reads it after a login shell's profile, which may have dropped them from PATH.
inline constexpr const char* kBashStartFile = "bash-env";

struct InvocationVerdict {
  Decision decision = Decision::deny;
  Verdict verdict;
  ApprovalRoute approval;
};

// The names that get a shim: tools with a policy, and blocked commands.
Strings brokered_names(const BrokerSettings& broker);

// The policy under which `caller` runs `tool`. Null if it may not.
const ToolEdgeSettings* find_edge(const BrokerSettings& broker, const std::string& tool, const std::string& caller);

// For a listed command that is started by its real path.
Verdict direct_exec_verdict(const std::string& tool);

// `arguments` leaves out the program's name.
InvocationVerdict invocation_verdict(const BrokerSettings& broker, const std::string& tool, const std::string& caller,
                                     const Strings& arguments, const Environment& environment);

}  // namespace cordon
