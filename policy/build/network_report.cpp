#include "policy/build/network_report.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "policy/rules/route_options.h"

namespace cordon {
namespace {

constexpr std::size_t kHostsInSummary = 3;

Strings port_texts(const std::vector<PortRange>& ranges) {
  Strings texts;
  for (const PortRange& range : ranges) {
    texts.push_back(std::to_string(range.first) + (range.last == range.first ? "" : "-" + std::to_string(range.last)));
  }
  return texts;
}

std::string hosts_summary(const NetworkPolicy& policy) {
  Strings items;
  for (const std::string& profile : policy.profiles) items.push_back("the " + profile + " hosts");
  std::size_t named = 0;
  for (const HostRule& rule : policy.allowed) {
    if (rule.origin.kind == Origin::Kind::network_profile || ++named > kHostsInSummary) continue;
    items.push_back(rule.text() == "*" ? "any host" : rule.text());
  }
  if (named > kHostsInSummary) items.push_back(std::to_string(named - kHostsInSummary) + " more");
  if (policy.ask_for_hosts) items.emplace_back(items.empty() ? "hosts on approval" : "others on approval");
  if (items.empty() && !policy.routes.empty()) items.emplace_back("credential routes only");
  if (items.empty()) items.emplace_back("no host");
  return join(items, ", ") + (policy.denied.empty() ? "" : " (" + std::to_string(policy.denied.size()) + " denied)");
}

nlohmann::ordered_json rules_json(const std::vector<HostRule>& rules) {
  auto list = nlohmann::ordered_json::array();
  for (const HostRule& rule : rules) list.push_back({{"host", rule.text()}, {"origin", printable(rule.origin.text())}});
  return list;
}

nlohmann::ordered_json route_json(const CredentialRoute& route) {
  constexpr std::array kDecisions{"deny", "approve", "allow"};
  auto endpoints = nlohmann::ordered_json::array();
  for (const EndpointRule& rule : route.endpoints.rules) {
    endpoints.push_back({{"decision", kDecisions.at(static_cast<std::size_t>(rule.decision))},
                         {"method", printable(rule.method)},
                         {"path", printable(rule.path)}});
  }
  nlohmann::ordered_json result{{"service", route.service},
                                {"upstream", printable(route.upstream.origin() + route.base_path())},
                                {"source", printable(route.key)},
                                {"endpoints", endpoints},
                                {"own_account_only", route.own_account_only},
                                {"origin", printable(route.origin.text())}};
  if (const auto fallback = route.endpoints.fallback) {
    result["endpoint_default"] = kDecisions.at(static_cast<std::size_t>(*fallback));
  }
  return result;
}

}  // namespace

std::string network_summary(const NetworkPolicy& policy) {
  Strings parts{policy.mode == NetworkMode::off    ? "off"
                : policy.mode == NetworkMode::open ? "open"
                                                   : hosts_summary(policy)};
  Strings services;
  for (const CredentialRoute& route : policy.routes) {
    const bool named = !route.base_url_variable.empty() || options_of(route).login;
    if (named && std::ranges::count(services, route.service) == 0) services.push_back(route.service);
  }
  const auto add = [&](const std::string& label, const Strings& items) {
    if (!items.empty()) parts.push_back(label + " " + join(items, ", "));
  };
  add("phantom key for", services);
  add("host port", port_texts(policy.open_ports));
  add("listens on", port_texts(policy.listen_ports));
  add("direct to port", port_texts(policy.connect_ports));
  if (const auto& parent = policy.https_parent ? policy.https_parent : policy.http_parent) {
    parts.push_back("via " + parent->server.text());
  }
  return printable(join(parts, "; "));
}

nlohmann::ordered_json network_json(const NetworkPolicy& policy) {
  constexpr std::array kModes{"off", "proxied", "open"};
  auto routes = nlohmann::ordered_json::array();
  for (const CredentialRoute& route : policy.routes) routes.push_back(route_json(route));
  auto parents = nlohmann::ordered_json::object();
  if (policy.http_parent) parents["http"] = policy.http_parent->server.text();
  if (policy.https_parent) parents["https"] = policy.https_parent->server.text();
  Strings bypass;
  for (const HostPattern& pattern : policy.parent_bypass) bypass.push_back(pattern.text());
  return {{"mode", kModes.at(static_cast<std::size_t>(policy.mode))},
          {"allow", rules_json(policy.allowed)},
          {"deny", rules_json(policy.denied)},
          {"ask_for_hosts", policy.ask_for_hosts},
          {"credentials", routes},
          {"open_ports", port_texts(policy.open_ports)},
          {"listen_ports", port_texts(policy.listen_ports)},
          {"connect_ports", port_texts(policy.connect_ports)},
          {"upstream_proxy", parents},
          {"upstream_bypass", bypass}};
}

}  // namespace cordon
