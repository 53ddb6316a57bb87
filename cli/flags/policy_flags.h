#pragma once

#include <array>
#include <optional>
#include <string>

#include "cli/flags/command.h"
#include "cli/flags/network_flags.h"
#include "cli/flags/profile_choice.h"
#include "policy/build/build.h"

namespace cordon {

// The flags that shape a policy, shared by every subcommand that builds one.
struct PolicyFlags {
  ProfileChoice profiles;
  std::optional<std::string> mode;
  std::optional<std::string> tier;
  std::optional<std::string> workdir;
  std::optional<std::string> watch;
  bool worktree = false;
  bool allow_cwd = false;
  bool scratch = false;
  bool private_tmp = false;
  bool allow_gpu = false;
  bool keep_processes = false;
  bool no_preload = false;
  bool no_agent_hooks = false;
  bool no_tool_config = false;
  bool acp = false;
  bool capability_elevation = false;
  bool rollback = false;
  bool no_rollback = false;
  std::array<Strings, 6> grants;
  std::array<Strings, 6> sockets;
  Strings protect;
  Strings deny;
  Strings mask;
  Strings bypass;
  Strings quiet;
  Strings git_push;
  Strings env;
  Strings waive;
  Strings block_commands;
  Strings allow_commands;
  Strings rollback_exclude;
  NetworkFlags network;
};

void add_policy_flags(Command& command, PolicyFlags& flags);

// config.json, then the profile, then the flags. `argv` may be empty. Throws Error.
Settings settings_from_flags(const PolicyFlags& flags, const HostEnv& host, const Strings& argv);

// Inside a sandbox the user's configuration is closed. The outer run has applied it, and this one can only narrow that.
Settings settings_within_reach(const PolicyFlags& flags, HostEnv host, const Strings& argv);

}  // namespace cordon
