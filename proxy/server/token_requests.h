#pragma once

#include "proxy/server/outgoing.h"

namespace cordon::proxy {

// Whether the reply may hold a login's tokens, so that it has to be read whole.
bool concerns_tokens(const Outgoing& request);

// Sends such a request and answers it. True if the connection can take another. Throws Refusal and Error.
Task<bool> serve_token_request(Outgoing& request, const Verdict& verdict);

}  // namespace cordon::proxy
