#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ip_address.h"
#include "policy/rules/credential_route.h"
#include "policy/rules/host.h"
#include "policy/rules/verdict.h"

namespace cordon {

enum class NetworkMode : std::uint8_t { off, proxied, open };

struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  Origin origin;
};

struct HostRule {
  HostPattern pattern;
  std::string path;  // a glob; empty for the whole host
  Origin origin;
  std::string method;  // upper case; empty for any. Set only with a path

  std::string text() const { return (method.empty() ? "" : method + " ") + pattern.text() + path; }
};

// The parent proxy as the user named it. Where none is named, the host's variables decide.
struct UpstreamChoice {
  std::optional<std::string> proxy;
  Strings bypass;
};

// The proxy that cordon's own proxy goes through.
struct ParentProxy {
  HostPort server;
  std::string login;  // user:password, or empty
};

struct NetworkPolicy {
  NetworkMode mode = NetworkMode::off;
  std::vector<PortRange> open_ports;
  std::vector<PortRange> listen_ports;
  std::vector<PortRange> connect_ports;
  Strings secret_variables;      // hold real keys or a proxy password: never passed to a sandbox
  Strings unused_key_variables;  // hold a credential's key that no route uses: passed only if asked for by name
  Strings secret_files;          // canonical file:// sources: hidden from every sandbox

  std::vector<HostRule> allowed;
  std::vector<HostRule> denied;
  std::vector<CredentialRoute> routes;
  Strings profiles;  // the network profiles whose hosts are in `allowed`
  bool ask_for_hosts = false;
  std::uint16_t proxy_port = 0;
  UpstreamChoice upstream;
  std::optional<ParentProxy> http_parent;
  std::optional<ParentProxy> https_parent;  // also for tunnels
  std::vector<HostPattern> parent_bypass;

  bool needs_proxy() const {
    return mode == NetworkMode::proxied ||
           (mode == NetworkMode::open && (!routes.empty() || http_parent || https_parent));
  }
};

// For a name or address as a client spells it. Looks nothing up.
Verdict host_verdict(const NetworkPolicy& policy, const std::string& host, std::uint16_t port);
Verdict host_verdict(const NetworkPolicy& policy, const HostPort& server);

// Whether some port of `host` may be reached: what a DNS query is answered by.
Verdict name_verdict(const NetworkPolicy& policy, const Host& host);

// For one of the addresses that an allowed `server` resolved to.
Verdict address_verdict(const NetworkPolicy& policy, const HostPort& server, const IpAddress& address);

// True if the proxy has to read the requests to `server`, because it has path rules or a credential.
bool is_inspected(const NetworkPolicy& policy, const HostPort& server);

struct RequestVerdict {
  Verdict verdict;
  const CredentialRoute* route = nullptr;  // whose key is added
  bool by_rules = false;                   // the method and path were matched against rules
  ApprovalRoute approval;
};

// For one request to a server that host_verdict let through. `route` is given if the client came by its base URL.
RequestVerdict request_verdict(const NetworkPolicy& policy, std::string_view method, const Url& url,
                               const CredentialRoute* route = nullptr);

// Null if `server` is dialled directly.
const ParentProxy* parent_for(const NetworkPolicy& policy, const HostPort& server, bool plain_http);

// Link-local and cloud-metadata addresses, which no policy opens.
bool is_forbidden_address(const IpAddress& address);

const PortRange* find_port(const std::vector<PortRange>& ranges, std::uint16_t port);

}  // namespace cordon
