#pragma once

#include "base/host_env.h"
#include "policy/profile/settings.h"

namespace cordon {

// `ask_for_hosts`: unlisted hosts wait for an approval, so the proxy runs even with an empty list.
NetworkPolicy resolve_network(const NetworkSettings& settings, const HostEnv& host, bool ask_for_hosts);

// resolve_network does this only for a policy that needs the proxy. Throws Error.
void resolve_parent_proxies(const HostEnv& host, NetworkPolicy& policy);

Strings network_profile_names();

}  // namespace cordon
