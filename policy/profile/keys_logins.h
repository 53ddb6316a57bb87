#pragma once

#include "policy/profile/keys_network.h"

// The keys of credential_capture, credential_providers and credential_routes.
namespace cordon::keys {

inline constexpr Shape kLife{.type = Type::integer, .most = 1'000'000'000};
inline constexpr Key kCapture[]{
    {.name = "command",
     .shape = &kTexts,
     .help = "The program and its arguments; it prints the secret",
     .merge = Merge::replace},
    {"timeout_secs", &kSeconds, "How long it may take; by default 5"},
    {"cache_ttl_secs", &kLife, "How long its answer is used; by default 900"},
    {"ttl_secs", &kLife, "cache_ttl_secs", alias},
    {"provider", &kAny, "A program that is told about each request", ignored},
    {"cache_path_regex", &kAny, "A secret for each path", ignored},
    {"stdin", &kAny, "The request as the command's input", ignored, "null"},
    {"output", &kAny, "Headers in place of one secret", ignored, "text"},
    {"interaction", &kAny, "A terminal or a browser for the command", ignored},
};

inline constexpr Shape kTokenKind = choice("opaque jwt");
inline constexpr Key kResponseField[]{
    {"path", &kWord, "The field, with dots between names", required},
    {"kind", &kTokenKind, "Either way, a JWT's phantom keeps its claims"},
    {"format", &kWord, "Either way, a phantom keeps a well-known prefix"},
};
inline constexpr Shape kBodyKind = choice("auto json form");
inline constexpr Key kTokenEndpoint[]{
    {"host", &kWord, "Its origin, like https://auth.example.com", required},
    {"path", &kWord, "Its exact path", required},
    {"response_fields", &kListOf<kObject<kResponseField>>, "The tokens in its replies", required},
    {"request_body", &kBodyKind, "Either way, a request's Content-Type decides"},
    {"request_nonce_fields", &kWords, "The fields of a request that may hold a phantom"},
};
inline constexpr Key kCredentialStore[]{
    {"type", &kWord, "file_json; with another, the tokens last as long as the run", required},
    {"path", &kWord, "The file in which the agent keeps its login"},
    {"phantom_fields", &kWords, "The tokens in it, with dots between names"},
    {"temporary_files", &kWords, "Globs for the names beside it that are renamed over it; NAME.tmp* always is"},
    {"service", &kAny, "For macOS", ignored},
    {"account_candidates", &kAny, "For macOS", ignored},
    {"command", &kAny, "A command that reports the login", ignored},
};
inline constexpr Shape kProviderType = choice("oauth_capture");
inline constexpr Key kProvider[]{
    {"type", &kProviderType, "How tokens are kept out"},
    {.name = "token_endpoints",
     .shape = &kListOf<kObject<kTokenEndpoint>>,
     .help = "Where tokens are issued",
     .merge = Merge::replace},
    {"api_hosts", &kWords, "Where phantoms are swapped"},
    {"inject_header", &kWord, "The header that carries a token; by default Authorization"},
    {"credential_format", &kWord, "Either way, the token takes the phantom's place"},
    {"credential_store", &kObject<kCredentialStore>, "Where the agent keeps its login"},
    {"endpoint_policy", &kObject<kEndpointPolicy>, "For a route that has none of its own"},
    {"helpers", &kAny, "Commands to log in and out", ignored},
};
inline constexpr Key kLoginRoute[]{
    {"name", &kWord, "The route's name", required},
    {"provider", &kWord, "A name from credential_providers", required},
    {"env_var", &kWord, "A variable for the stored access token's phantom"},
    {"base_url_env_var", &kWord, "A variable for the route's URL"},
    {"endpoint_policy", &kObject<kEndpointPolicy>, "Requests to deny, ask about or allow"},
    {"upgrades", &kAny, "The only paths for WebSockets; use endpoint_policy", ignored},
};

}  // namespace cordon::keys
