#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/credential_route.h"

// The credential services that cordon knows by name.
namespace cordon {

struct ServiceRoutes {
  std::vector<CredentialRoute> routes;  // one for each of its keys and upstreams
  Strings key_variables;                // every variable that may hold a real key
  bool has_key = true;
  std::string moved_by;  // the variable whose URL is the upstream, if there is one
};

struct ServiceUse {
  // The sandbox's variables are the user's, but for the phantoms, so that clients send what they would outside.
  bool transparent = false;
  bool required = false;  // else it has no routes unless its key is there
};

// Empty if there is no such service. Throws Error.
std::optional<ServiceRoutes> built_in_service(const std::string& name, ServiceUse use, const HostEnv& host);

Strings built_in_service_names();

// `source` says where `text` came from. Throws Error.
Url checked_upstream(const std::string& service, const std::string& text, const std::string& source);

// "my-api" and "_BASE_URL" give MY_API_BASE_URL.
std::string variable_for(const std::string& service, std::string_view suffix);

// What the sandbox signs with, and the variables that would lead an SDK elsewhere.
void use_aws_signing(CredentialRoute& route, Strings& key_variables);

}  // namespace cordon
