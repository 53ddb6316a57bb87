#pragma once

#include "policy/profile/keys_shapes.h"

// The keys of the managed policy, and those of `audit`, which config.json shares.
namespace cordon::keys {

inline constexpr Key kOtlp[]{
    {"endpoint", &kWord, "The collector's OTLP/HTTP address; /v1/logs is added"},
    {"headers", &kMapOf<kText>, "Headers for each request; the file that holds them is hidden from every sandbox"},
    {"headers_file", &kWord, "A file of NAME=VALUE headers, which is hidden from every sandbox"},
    {"ca_file", &kWord, "A PEM file of authorities to trust for the collector"},
    {"client_cert_file", &kWord, "A PEM certificate to show to the collector"},
    {"client_key_file", &kWord, "Its key, which is hidden from every sandbox"},
};
inline constexpr Key kOtlpKey{"otlp", &kObject<kOtlp>, "Send each run's record to an OpenTelemetry collector"};
inline constexpr Key kConfigAudit[]{kOtlpKey};
inline constexpr Key kManagedAudit[]{
    {"required", &kBool, "Refuse a run that keeps no record"},
    {"sign_key", &kWord, "The private key that signs every record"},
    {"key_ids", &kWords, "The only keys that may sign, by the keyid of `cordon audit key --json`"},
    kOtlpKey,
};

inline constexpr Key kManagedFilesystem[]{
    {"deny", &kItems, "Paths or globs that are always hidden"},
    {"protect", &kItems, "Paths or globs that never change"},
    {"writable", &kItems, "Nothing outside these is written, but for temp directories and caches"},
    {"unix_sockets", &kItems, "The only host sockets that may be opened, or directories of them"},
};

inline constexpr Shape kPortLimit = kListOf<kOneOf<kPort, kPortPair>>;
inline constexpr Key kManagedNetwork[]{
    {"allow_domain", &kItems, "No host outside these and the network profiles is reached"},
    {"network_profiles", &kWords, "Built-in lists of hosts to add to allow_domain"},
    {"deny_domain", &kItems, "Hosts that are always refused"},
    {"open_port", &kPortLimit, "The only loopback ports of the host that may be opened; a range is [first, last]"},
    {"listen_port", &kPortLimit, "The only ports that may accept connections from outside"},
    {"connect_port", &kPortLimit, "The only ports that may be reached directly, on any machine"},
};

inline constexpr Shape kMode = choice("read_only workspace_write danger_full_access");
inline constexpr Shape kTier = choice("direct worktree sandbox container");
inline constexpr Key kManagedKeys[]{
    {"$schema", &kText, "For editors"},
    {"message", &kText, "Shown with each refusal"},
    {"modes", &kListOf<kMode>, "The only modes allowed"},
    {"tiers", &kListOf<kTier>, "The only tiers allowed"},
    {"waive", &kWords, "The only guarantees that may be waived"},
    {"forbid", &kWords, "Features that may not be used"},
    {"filesystem", &kObject<kManagedFilesystem>, "Limits on files"},
    {"network", &kObject<kManagedNetwork>, "Limits on hosts and ports"},
    {"audit", &kObject<kManagedAudit>, "The record"},
};

}  // namespace cordon::keys
