#pragma once

#include "policy/profile/keys_shapes.h"

// The keys of `network`.
namespace cordon::keys {

inline constexpr Shape kDecision = choice("deny approve allow");
inline constexpr Key kRoutedDecision[]{
    {"decision", &kDecision, "The decision", required},
    {"backend", &kWord, "A backend for the default alone; set approval_defaults", refused},
    {"timeout_secs", &kSeconds, "A time limit for the default alone", ignored},
};
inline constexpr Shape kFallback = kOneOf<kDecision, kObject<kRoutedDecision>>;

inline constexpr Key kEndpointRule[]{
    {"method", &kWord, "An HTTP method, or *", required},
    {"path", &kWord, "A glob: * is one segment, ** any number", required},
    {"reason", &kText, "Shown when the rule decides"},
    {"backend", &kWord, "The approval backend to ask"},
    {"timeout_secs", &kSeconds, "How long to wait for an approval"},
};
inline constexpr Shape kEndpointRules = kListOf<kObject<kEndpointRule>>;
inline constexpr Key kEndpointPolicy[]{
    {"default", &kFallback, "The decision when no rule matches"},
    {"deny", &kEndpointRules, "Requests to refuse; these win"},
    {"approve", &kEndpointRules, "Requests to ask about"},
    {"allow", &kEndpointRules, "Requests to allow"},
};

inline constexpr Key kClientCredentials[]{
    {"token_url", &kWord, "Where a token is issued", required},
    {"client_id", &kWord, "The id, or a reference like env://CLIENT_ID", required},
    {"client_secret", &kWord, "The secret, best as a reference", required},
    {"scope", &kText, "The scopes to ask for"},
};
inline constexpr Key kAwsAuth[]{
    {"profile", &kWord, "A profile of ~/.aws"},
    {"region", &kWord, "By default the one that the client signs for"},
    {"service", &kWord, "By default the one that the client signs for"},
};
inline constexpr Shape kRate{.type = Type::integer, .least = 1, .most = 1'000'000};
inline constexpr Shape kDelay{.type = Type::integer, .most = 3600};
inline constexpr Key kRateLimit[]{
    {"requests_per_minute", &kRate, "The steady rate", required},
    {"burst", &kRate, "How many may come at once; by default 5"},
    {"max_delay_secs", &kDelay, "How long a request may wait before it gets a 429; by default 5"},
};

inline constexpr Shape kInjectMode = choice("header url_path query_param basic_auth");
inline constexpr Key kCustomCredential[]{
    {"upstream", &kWord, "The URL that requests go to"},
    {"credential_key", &kWord, "Where the secret is: env://VAR, file://PATH, op://..., cmd://NAME or the keyring"},
    {"env_var", &kWord, "The variable that holds the stand-in token"},
    {"base_url_env_var", &kWord, "The variable that holds the route's URL"},
    {"inject_mode", &kInjectMode, "Where in the request the secret goes"},
    {"inject_header", &kWord, "The header that carries it"},
    {"credential_format", &kWord, "The header's value, with {} for the secret"},
    {"path_pattern", &kWord, "For url_path: the incoming path, with {} for the token"},
    {"path_replacement", &kWord, "For url_path: the outgoing path"},
    {"query_param_name", &kWord, "For query_param: the parameter"},
    {"endpoint_rules", &kEndpointRules, "The only requests allowed"},
    {"endpoint_policy", &kObject<kEndpointPolicy>, "Requests to deny, ask about or allow"},
    {"tls_ca", &kWord, "A PEM file of authorities to trust for the upstream"},
    {"tls_client_cert", &kWord, "A PEM certificate to show to the upstream"},
    {"tls_client_key", &kWord, "Its key, which the sandbox cannot read"},
    {"auth", &kObject<kClientCredentials>, "OAuth client credentials, in place of credential_key"},
    {"aws_auth", &kObject<kAwsAuth>, "Sign requests for AWS, in place of credential_key"},
    {"spiffe", &kAny, "SPIFFE identities", ignored},
    {"proxy", &kAny, "Another place for the stand-in token", ignored},
    {"rate_limit", &kObject<kRateLimit>, "A limit on requests"},
};

inline constexpr Key kDomainEndpoints[]{
    {"domain", &kWord, "The host", required},
    {"endpoints", &kEndpointRules, "The only requests allowed to it"},
};
inline constexpr Shape kDomains = kListOf<kOneOf<kWord, kObject<kDomainEndpoints>, kConditional>>;

inline constexpr Key kNetwork[]{
    {"block", &kBool, "true: no network. false, with no host named: an open network"},
    {"allow_all", &kBool, "true is the same as block: false"},
    {.name = "network_profile", .shape = &kWord, .help = "A built-in list of hosts", .merge = Merge::clearable},
    {"allow_domain", &kDomains, "Hosts or URL globs to reach through the proxy"},
    {"deny_domain", &kItems, "Hosts to refuse, whatever allows them"},
    {"credentials", &kItems, "Services whose key the proxy adds"},
    {"credentials_if_set", &kItems, "The same, for each service whose key is there"},
    {"custom_credentials", &kMapOf<kObject<kCustomCredential>>, "Services of your own, by name"},
    {"login_files", &kItems, "Files that hold the agent's own logins, which a model's host may then be sent"},
    {"shield_login", &kBool, "Switch on each of credential_providers"},
    {"allow_other_logins", &kBool, "Let a model's host be sent a login that you did not have at the start"},
    {"open_port", &kPorts, "Loopback ports of the host to connect to"},
    {"open_port_range", &kListOf<kPortPair>, "The same, as [first, last]"},
    {"listen_port", &kPorts, "Ports that accept connections from outside"},
    {"listen_port_range", &kListOf<kPortPair>, "The same, as [first, last]"},
    {"connect_port", &kPorts, "TCP ports to connect to directly, on any other machine"},
    {"upstream_proxy", &kWord, "A parent proxy"},
    {"upstream_bypass", &kItems, "Hosts that skip the parent proxy"},
    {"proxy_allow", &kDomains, "allow_domain", alias},
    {"allow_proxy", &kDomains, "allow_domain", alias},
    {"proxy_credentials", &kItems, "credentials", alias},
    {"port_allow", &kPorts, "open_port", alias},
    {"allow_port", &kPorts, "open_port", alias},
    {"tcp_connect_ports", &kPorts, "connect_port", alias},
    {"tcp_bind_ports", &kPorts, "listen_port", alias},
    {"external_proxy", &kWord, "upstream_proxy", alias},
    {"external_proxy_bypass", &kItems, "upstream_bypass", alias},
    {"allow_http2", &kBool, "HTTP/2 to an intercepted upstream", ignored},
    {"no_proxy", &kAny, "Hosts that clients reach without the proxy", ignored},
    {"tls_intercept", &kAny, "Settings of the interception authority", ignored},
};

}  // namespace cordon::keys
