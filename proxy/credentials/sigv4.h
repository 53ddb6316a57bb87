#pragma once

#include <ctime>
#include <string_view>

#include "policy/rules/route_options.h"
#include "proxy/http/http.h"

// AWS Signature Version 4.
namespace cordon::proxy {

// False if the request says itself what its body's hash is.
bool signing_needs_body(const Head& request);

// Replaces the request's signature with one by `key`: the id, the secret and any session token, separated by spaces.
// It covers the fields that the client's did. Throws Refusal.
void sign_again(Head& request, std::string_view body, std::string_view key, const AwsAuth& settings, std::time_t now);

}  // namespace cordon::proxy
