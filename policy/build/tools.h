#pragma once

#include <map>
#include <string>

#include "policy/rules/policy.h"

namespace cordon {

struct ToolPolicy {
  Policy policy;  // its `environment` holds what is set for the tool, whatever the caller has
  const ToolSandboxSettings* settings = nullptr;
};

struct Tool {
  std::string executable;  // canonical; empty if the tool is not installed
  std::map<std::string, ToolPolicy> by_caller;
};

using Tools = std::map<std::string, Tool>;

// Every tool's policy for every caller that may run it, fixed before the session can change anything on disk.
// The result points into `session`. Throws Error.
Tools build_tools(const Policy& session, const HostEnv& host);

// Keeps the tools' credentials from a sandbox: adds their variables and files to its secrets.
void withhold_tool_credentials(const Settings& settings, const HostEnv& host, const std::string& workspace,
                               NetworkPolicy& network);

// The environment of one launch.
Environment tool_environment(const ToolPolicy& tool, const Environment& callers);

}  // namespace cordon
