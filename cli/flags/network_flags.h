#pragma once

#include <optional>
#include <string>

#include "cli/flags/command.h"
#include "policy/profile/settings.h"

namespace cordon {

struct NetworkFlags {
  bool allow_net = false;
  bool block_net = false;
  std::string block_name = "--block-net";  // or the variable that stands for it
  bool shield_login = false;
  bool allow_other_logins = false;
  Strings allow_domains;
  Strings deny_domains;
  Strings network_profiles;
  Strings credentials;
  Strings allow_endpoints;
  std::optional<std::string> upstream_proxy;
  Strings upstream_bypass;
  std::optional<std::string> proxy_port;
  Strings open_ports;
  Strings listen_ports;
  Strings connect_ports;
  Strings keyring_credentials;
  Strings env_credentials;  // pairs: a key's reference, then a variable
};

void add_network_flags(Command& command, NetworkFlags& flags);

// Only those that mean something without a sandbox.
void add_proxy_flags(Command& command, NetworkFlags& flags);

// Lays the flags over what the profiles said. Throws Error if they are malformed or contradict each other.
void apply_network_flags(const NetworkFlags& flags, Settings& settings);

}  // namespace cordon
