#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/profile/settings.h"
#include "policy/rules/host.h"

namespace cordon {

enum class InjectMode : std::uint8_t { header, basic_auth, query_param, url_path };

// An upstream toward which the proxy adds a real key. A service may have several; its base URL leads to the first.
struct CredentialRoute {
  std::string service;
  Url upstream;
  std::string key;            // where the real key is: env://, file://, op:// or a keyring name
  Strings phantom_variables;  // receive the phantom key
  std::string base_url_variable;
  InjectMode mode = InjectMode::header;
  std::string field;   // the header, the query parameter, or for url_path the pattern that holds the phantom
  std::string format;  // what is sent, with {} for the key
  std::string tls_ca;  // an absolute path, or empty
  EndpointPolicy endpoints;
  std::string origin;

  std::string base_path() const;  // without a trailing slash
};

struct ResolvedCredentials {
  std::vector<CredentialRoute> routes;
  // The user's own base URL for an optional service that has no key: the client logs in by itself there.
  std::vector<std::pair<HostPort, std::string>> keyless_upstreams;  // each with its variable's name
  Strings secret_variables;
  Strings secret_files;
};

// Reads no secret. With `network_off` it only finds the variables and files to withhold. Throws Error.
ResolvedCredentials resolve_credentials(const NetworkSettings& settings, const HostEnv& host, bool network_off);

// The canonical path that a file:// key names.
std::string credential_file(const std::string& key, const HostEnv& host);

Strings credential_service_names();

}  // namespace cordon
