#pragma once

#include <string>

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

CommandRules command_rules(const BrokerSettings& broker);

// Gives `session` every tool's policy for every caller that may run it. They are fixed before the session can change
// anything on disk. Throws Error.
void add_tools(Policy& session, const Settings& asked, const HostEnv& host);

// Keeps the tools' credentials from a sandbox: adds their variables and files to its secrets.
void withhold_tool_credentials(const Settings& settings, const HostEnv& host, const std::string& workspace,
                               NetworkPolicy& network);

}  // namespace cordon
