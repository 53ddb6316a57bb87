#pragma once

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

struct ResolvedCredentials {
  std::vector<CredentialRoute> routes;
  // The user's own base URL for an optional service that has no key: the client logs in by itself there.
  std::vector<std::pair<HostPort, std::string>> keyless_upstreams;  // each with its variable's name
  Strings secret_variables;
  Strings secret_files;
};

// Reads no secret. With `network_off` it only finds the variables and files to withhold. Throws Error.
ResolvedCredentials resolve_credentials(const NetworkSettings& settings, const HostEnv& host, bool network_off);

// Those of tools and of env_credentials, which resolve_credentials does not see. Throws Error.
void check_key_sources(const Settings& settings);

Strings credential_service_names();

}  // namespace cordon
