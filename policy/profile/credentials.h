#pragma once

#include "policy/profile/document.h"
#include "policy/profile/settings.h"

// The keys that define credentials and logins. These throw Error.
namespace cordon {

std::shared_ptr<const RouteOptions> read_route_options(const Node& credential);

using EndpointReader = void(const Node& owner, EndpointPolicy& policy);

// credential_capture, credential_providers and credential_routes, once the rest of `settings` is read.
void read_logins(const Node& rules, EndpointReader* read_endpoints, Settings& settings);

}  // namespace cordon
