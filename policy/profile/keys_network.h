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

inline constexpr Shape kInjectMode = choice("header url_path query_param basic_auth");
inline constexpr Key kCustomCredential[]{
    {"upstream", &kWord, "The URL that requests go to"},
    {"credential_key", &kWord, "Where the secret is: env://VAR, file://PATH, op://... or a keyring name"},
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
    {"tls_client_cert", &kAny, "A client certificate", ignored},
    {"tls_client_key", &kAny, "A client certificate's key", ignored},
    {"auth", &kAny, "OAuth2 token exchange", ignored},
    {"aws_auth", &kAny, "AWS request signing", ignored},
    {"spiffe", &kAny, "SPIFFE identities", ignored},
    {"proxy", &kAny, "Another place for the stand-in token", ignored},
    {"rate_limit", &kAny, "A limit on requests", refused},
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
