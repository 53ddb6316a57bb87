#pragma once

#include <string>

#include "policy/profile/settings.h"

// What an agent needs that depends on where and how it is started.
namespace cordon {

// The files with one of `names` in the directories above the workspace.
Strings files_above(const std::string& workspace, const Strings& names);

// Whether the command's streams carry ACP, by `--acp` or by how agents are told to speak it.
// Throws Error if they do, and the policy's tier cannot filter them.
bool speaks_acp(const Settings& settings, const Policy& policy);

// codex's own sandbox cannot start inside cordon's, so a `--sandbox` on its command line is handed to cordon.
// Throws Error if it asks for less than the policy gives.
void replace_inner_sandbox(Policy& policy);

// Claude Code asks once about each new API key, and suggests No. Adds a notice if it is about to ask about the phantom.
void announce_key_question(Policy& policy, const HostEnv& host);

}  // namespace cordon
