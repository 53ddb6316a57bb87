#pragma once

#include "proxy/server/connection.h"

// The ways into the proxy. Each ends in a tunnel or in forward(), and each may throw Refusal.
namespace cordon::proxy {

// A connection to the proxy's port: CONNECT, plain HTTP, or a credential's base URL.
Task<> serve_proxy_port(Connection& connection);

// A direct connection that the supervisor turned toward the proxy: DNS, or a tunnel.
Task<> serve_diverted(Connection& connection, const IpEndpoint& destination);

// Decides on `server` and carries the connection there. `by_address`: the client gave no name for it.
Task<> serve_tunnel(Connection& connection, const HostPort& server, bool by_address);

// Reads the head of a connection's next request within the limits. False if there will be none.
Task<bool> next_request(Connection& connection, HttpReader& request, bool is_first);

// Records a refusal, tells the client if it is listening, and closes without losing what was sent.
Task<> run_to_end(Connection& connection, Task<> serving);

}  // namespace cordon::proxy
