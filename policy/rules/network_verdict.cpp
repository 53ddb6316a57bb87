#include <algorithm>
#include <array>

#include "policy/rules/endpoint.h"
#include "policy/rules/network.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

// Link-local blocks, then the metadata services that live outside them: AWS, Google, Oracle, Alibaba, Azure,
// Akamai and Scaleway.
constexpr std::array kForbiddenBlocks{"169.254.0.0/16",     "fe80::/10",   "fd00:ec2::/32",   "fd20:ce::254",
                                      "fd00:c1::a9fe:a9fe", "192.0.0.192", "100.100.100.200", "168.63.129.16",
                                      "fd00:a9fe:a9fe::1",  "fd00:42::42"};
// Refused by name as well, because a parent proxy resolves names out of our sight.
constexpr std::array kForbiddenNames{"metadata.google.internal", "metadata.goog", "metadata", "instance-data",
                                     "instance-data.ec2.internal"};

// The IPv4 address that a NAT64, 6to4 or IPv4-compatible address stands for.
std::optional<IpAddress> embedded_v4(const IpAddress& address) {
  constexpr std::array<std::uint8_t, 4> kNat64{0, 0x64, 0xff, 0x9b};
  const auto& bytes = address.bytes;
  const bool six_to_four = bytes[0] == 0x20 && bytes[1] == 0x02;
  const bool compatible = std::count(bytes.begin(), bytes.begin() + 12, 0) == 12;
  if (!six_to_four && !compatible && !std::equal(kNat64.begin(), kNat64.end(), bytes.begin())) return std::nullopt;
  IpAddress inner = IpAddress::v4(0);
  std::copy_n(bytes.begin() + (six_to_four ? 2 : 12), 4, inner.bytes.begin() + 12);
  return inner;
}

bool is_forbidden(const Host& host) {
  return host.address ? is_forbidden_address(*host.address) : std::ranges::count(kForbiddenNames, host.name) > 0;
}

Verdict forbidden() {
  return {.rule = Rule::forbidden_address, .reason = "link-local and cloud-metadata addresses are always refused"};
}

Verdict denied_by(const HostRule& rule) {
  return {.rule = Rule::host_denied, .reason = "denied by the rule " + rule.text(), .origin = rule.origin};
}

Verdict allowed_by(Rule rule, std::string reason, Origin origin = {}) {
  return {.allowed = true, .rule = rule, .reason = std::move(reason), .origin = std::move(origin)};
}

bool is_localhost(const Host& host) {
  return host.name == "localhost" || host.name == "127.0.0.1" || host.name == "::1";
}

// A client picks among the three spellings of localhost for itself, so a rule for one covers them all.
bool same_host(const Host& a, const Host& b) {
  return a == b || (is_localhost(a) && is_localhost(b));
}

bool covers(const HostRule& rule, const HostPort& server) {
  const HostPattern& pattern = rule.pattern;
  return pattern.matches(server) || (pattern.kind == HostPattern::Kind::exact && same_host(pattern.host, server.host) &&
                                     (pattern.port == 0 || pattern.port == server.port));
}

const HostRule* find_denial(const NetworkPolicy& policy, const HostPort& server) {
  const auto found = std::ranges::find_if(
      policy.denied, [&](const HostRule& rule) { return rule.path.empty() && covers(rule, server); });
  return found == policy.denied.end() ? nullptr : &*found;
}

// Loopback opens only to something that names the port: --open-port, or a rule or upstream such as localhost:8080.
Verdict loopback_verdict(const NetworkPolicy& policy, const HostPort& server) {
  if (server.host.is_local()) {
    for (const HostRule& rule : policy.allowed) {
      if (rule.pattern.port != 0 && rule.pattern.host.is_local() && covers(rule, server)) {
        return allowed_by(Rule::host_allowed, "allowed by the rule " + rule.text(), rule.origin);
      }
    }
    for (const CredentialRoute& route : policy.routes) {
      if (route_serves(route, server))
        return allowed_by(Rule::credential_route, "the upstream of " + route.service, route.origin);
    }
  }
  if (const PortRange* range = find_port(policy.open_ports, server.port)) {
    return allowed_by(Rule::open_port, "an open loopback port", range->origin);
  }
  return {.rule = Rule::host_loopback,
          .reason = server.host.is_local() ? "the host's loopback services are closed"
                                           : "it resolves to loopback, and the host's loopback services are closed",
          .fix = {Fix::open_port, std::to_string(server.port)}};
}

// Allowed for its own sake, rather than as a credential's upstream.
std::optional<Verdict> listing(const NetworkPolicy& policy, const HostPort& server) {
  if (policy.mode == NetworkMode::open) return allowed_by(Rule::network_open, "the network is open");
  for (const HostRule& rule : policy.allowed) {
    if (covers(rule, server)) return allowed_by(Rule::host_allowed, "allowed by the rule " + rule.text(), rule.origin);
  }
  return std::nullopt;
}

Verdict unlisted(const NetworkPolicy& policy, const HostPort& server) {
  const auto lists_host = [&](const HostRule& rule) { return rule.pattern.matches(server.host); };
  const bool usual_port = server.port == 80 || server.port == 443;
  const bool name_port = server.port != 0 && (!usual_port || std::ranges::any_of(policy.allowed, lists_host));
  const bool off = policy.mode == NetworkMode::off;
  return {.rule = off ? Rule::network_off : Rule::host_not_allowed,
          .reason = off ? "the network is off" : "not an allowed host",
          .fix = {Fix::allow_domain, name_port ? server.text() : server.host.name},
          .approvable = true};
}

// The route with the longest base path that holds the request.
const CredentialRoute* find_route(const NetworkPolicy& policy, const Url& url) {
  const CredentialRoute* best = nullptr;
  for (const CredentialRoute& route : policy.routes) {
    if (!route_holds(route, url)) continue;
    if (best == nullptr || route.base_path().size() > best->base_path().size()) best = &route;
  }
  return best;
}

bool has_path_rule(const std::vector<HostRule>& rules, const HostPort& server) {
  return std::ranges::any_of(rules, [&](const HostRule& rule) { return !rule.path.empty() && covers(rule, server); });
}

const HostRule* find_path_rule(const std::vector<HostRule>& rules, const HostPort& server, std::string_view method,
                               const Strings& segments, bool ignore_case) {
  const auto found = std::ranges::find_if(rules, [&](const HostRule& rule) {
    if (!rule.method.empty() && rule.method != to_upper(method)) return false;
    return !rule.path.empty() && covers(rule, server) && path_matches(rule.path, segments, ignore_case);
  });
  return found == rules.end() ? nullptr : &*found;
}

Verdict path_not_allowed(const Url& url) {
  return {.rule = Rule::path_not_allowed,
          .reason = "not an allowed path or method of this host",
          .fix = {Fix::allow_domain, url.origin().append(url.path())}};
}

Verdict path_verdict(const NetworkPolicy& policy, std::string_view method, const Url& url, const Strings& segments,
                     bool has_route) {
  if (const HostRule* rule = find_path_rule(policy.denied, url.server, method, segments, true)) return denied_by(*rule);
  if (has_path_rule(policy.allowed, url.server)) {
    const HostRule* rule = find_path_rule(policy.allowed, url.server, method, segments, false);
    if (rule == nullptr) return path_not_allowed(url);
    return allowed_by(Rule::path_allowed, "allowed by the rule " + rule->text(), rule->origin);
  }
  Verdict verdict = host_verdict(policy, url.server);
  if (verdict.rule == Rule::credential_route && !has_route) return path_not_allowed(url);
  if (verdict.approvable) return allowed_by(Rule::approved, "its host was approved");
  return verdict;
}

void apply_endpoint_rules(RequestVerdict& result, std::string_view method, const Url& url, const Strings& segments) {
  const CredentialRoute& route = *result.route;
  const auto [decision, rule] =
      decide_endpoint(route.endpoints, method, segments, split(route.base_path(), '/').size());
  if (decision == Decision::allow) {
    result.verdict = allowed_by(Rule::endpoint_allowed, "an allowed endpoint of " + route.service, route.origin);
    return;
  }
  Verdict& verdict = result.verdict = {.origin = route.origin, .approvable = decision == Decision::approve};
  if (verdict.approvable) {
    verdict.rule = Rule::endpoint_needs_approval;
    verdict.reason = "this endpoint of " + route.service + " needs approval";
  } else if (rule != nullptr) {
    verdict.rule = Rule::endpoint_denied;
    verdict.reason = "denied by the rule " + rule->method + " " + rule->path;
  } else {
    verdict.rule = Rule::endpoint_not_allowed;
    verdict.reason = "not an allowed endpoint of " + route.service;
    verdict.fix = {Fix::allow_endpoint, route.service + ":" + std::string(method) + ":" + std::string(url.path())};
  }
  if (rule == nullptr) return;
  if (!rule->reason.empty()) verdict.reason = rule->reason;
  result.approval = rule->approval;
}

// Then it does not matter whether the server takes %2F for a slash, as npm's scoped names and GitLab's paths have it.
bool allows_every_path(const NetworkPolicy& policy, std::string_view method, const HostPort& server,
                       const CredentialRoute* route) {
  const auto covers_all = [&](const auto& rule) {
    return rule.path == "/**" &&
           (rule.method.empty() || rule.method == "*" || to_upper(rule.method) == to_upper(method));
  };
  if (has_path_rule(policy.denied, server)) return false;
  if (has_path_rule(policy.allowed, server) && std::ranges::none_of(policy.allowed, [&](const HostRule& rule) {
        return covers(rule, server) && covers_all(rule);
      }))
    return false;
  if (route == nullptr || !restricts(route->endpoints)) return true;
  const std::vector<EndpointRule>& rules = route->endpoints.rules;
  return std::ranges::any_of(rules, covers_all) &&
         std::ranges::all_of(rules, [](const EndpointRule& rule) { return rule.decision == Decision::allow; });
}

std::string with_slashes_decoded(std::string_view path) {
  std::string decoded;
  while (!path.empty()) {
    const bool slash = path.starts_with("%2F") || path.starts_with("%2f");
    decoded += slash ? '/' : path.front();
    path.remove_prefix(slash ? 3 : 1);
  }
  return decoded;
}

}  // namespace

bool route_serves(const CredentialRoute& route, const HostPort& server) {
  return route.upstream.server.port == server.port && same_host(route.upstream.server.host, server.host);
}

bool gets_key(const CredentialRoute& route, std::string_view method, const Url& url) {
  if (!restricts(route.keyed_requests)) return true;
  const auto segments = path_segments(with_slashes_decoded(url.path()));
  const std::size_t base_length = split(route.base_path(), '/').size();
  return segments && decide_endpoint(route.keyed_requests, method, *segments, base_length).decision == Decision::allow;
}

bool route_holds(const CredentialRoute& route, const Url& url) {
  if (!route_serves(route, url.server) || route.upstream.tls != url.tls) return false;
  // Decoded, so that another spelling of the base path cannot slip past the route's rules.
  const std::string path = to_lower(percent_decode(url.path()).value_or(std::string(url.path()))) + "/";
  return path.starts_with(to_lower(route.base_path()) + "/");
}

bool is_forbidden_address(const IpAddress& address) {
  static const std::vector<HostPattern> blocks = [] {
    std::vector<HostPattern> parsed;
    for (const char* text : kForbiddenBlocks) parsed.push_back(HostPattern::parse(text).value());
    return parsed;
  }();
  const Host outer = Host::of(address);
  const Host inner = Host::of(embedded_v4(address).value_or(address));
  return std::ranges::any_of(blocks,
                             [&](const HostPattern& block) { return block.matches(outer) || block.matches(inner); });
}

const PortRange* find_port(const std::vector<PortRange>& ranges, std::uint16_t port) {
  const auto found =
      std::ranges::find_if(ranges, [&](const PortRange& range) { return range.first <= port && port <= range.last; });
  return found == ranges.end() ? nullptr : &*found;
}

Verdict host_verdict(const NetworkPolicy& policy, const std::string& host, std::uint16_t port) {
  const auto parsed = Host::parse(host);
  if (!parsed) return {.rule = Rule::bad_host, .reason = "not a valid host name or address"};
  return host_verdict(policy, HostPort{*parsed, port});
}

Verdict host_verdict(const NetworkPolicy& policy, const HostPort& server) {
  if (is_forbidden(server.host)) return forbidden();
  if (const HostRule* rule = find_denial(policy, server)) return denied_by(*rule);
  if (server.host.is_local()) return loopback_verdict(policy, server);
  if (auto verdict = listing(policy, server)) return *verdict;
  for (const CredentialRoute& route : policy.routes) {
    if (route_serves(route, server))
      return allowed_by(Rule::credential_route, "the upstream of " + route.service, route.origin);
  }
  return unlisted(policy, server);
}

Verdict name_verdict(const NetworkPolicy& policy, const Host& host) {
  std::vector<std::uint16_t> ports;
  for (const HostRule& rule : policy.allowed) {
    if (rule.pattern.port != 0 && rule.pattern.matches(host)) ports.push_back(rule.pattern.port);
  }
  for (const CredentialRoute& route : policy.routes) ports.push_back(route.upstream.server.port);
  for (const std::uint16_t port : ports) {
    if (Verdict verdict = host_verdict(policy, HostPort{host, port}); verdict.allowed) return verdict;
  }
  return host_verdict(policy, HostPort{host, 0});
}

Verdict address_verdict(const NetworkPolicy& policy, const HostPort& server, const IpAddress& address) {
  if (is_forbidden_address(address)) return forbidden();
  const HostPort resolved{Host::of(address), server.port};
  if (const HostRule* rule = find_denial(policy, resolved)) return denied_by(*rule);
  if (resolved.host.is_local()) return loopback_verdict(policy, server);
  return allowed_by(Rule::host_allowed, "an address of an allowed host");
}

bool is_inspected(const NetworkPolicy& policy, const HostPort& server) {
  return has_path_rule(policy.allowed, server) || has_path_rule(policy.denied, server) ||
         std::ranges::any_of(policy.routes, [&](const CredentialRoute& route) { return route_serves(route, server); });
}

RequestVerdict request_verdict(const NetworkPolicy& policy, std::string_view method, const Url& url,
                               const CredentialRoute* route) {
  RequestVerdict result{.route = route != nullptr ? route : find_route(policy, url)};
  const bool has_endpoint_rules = result.route != nullptr && restricts(result.route->endpoints);
  result.by_rules =
      has_endpoint_rules || has_path_rule(policy.allowed, url.server) || has_path_rule(policy.denied, url.server);
  auto segments = result.by_rules ? path_segments(url.path()) : Strings{};
  if (!segments && allows_every_path(policy, method, url.server, result.route))
    segments = path_segments(with_slashes_decoded(url.path()));
  if (!segments || (result.route != nullptr && may_climb(url.path()))) {
    result.verdict = {.rule = Rule::ambiguous_path,
                      .reason = "servers differ on what this path means (%2F, //, ; or dots), so no rule can judge it"};
    return result;
  }
  result.verdict =
      path_verdict(policy, method, url, *segments, result.route != nullptr && gets_key(*result.route, method, url));
  if (result.verdict.allowed && has_endpoint_rules) apply_endpoint_rules(result, method, url, *segments);
  return result;
}

const ParentProxy* parent_for(const NetworkPolicy& policy, const HostPort& server, bool plain_http) {
  const auto& parent = plain_http ? policy.http_parent : policy.https_parent;
  const auto bypasses = [&](const HostPattern& pattern) { return pattern.matches(server); };
  if (!parent || server.host.is_local() || std::ranges::any_of(policy.parent_bypass, bypasses)) return nullptr;
  return &*parent;
}

}  // namespace cordon
