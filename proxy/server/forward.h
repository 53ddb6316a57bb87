#pragma once

#include "proxy/server/connection.h"

namespace cordon::proxy {

// Takes one request, whose head has been read and whose host has been admitted, to `url`, and brings back the reply.
// `route` is set if it came by a base URL. True if the connection can take another request. Throws Refusal.
Task<bool> forward(Connection& connection, HttpReader& request, const Url& url, const CredentialRoute* route);

// Names a request in `connection.attempt`.
void describe_request(Connection& connection, const Head& request, const Url& url);

}  // namespace cordon::proxy
