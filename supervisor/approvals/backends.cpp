#include "supervisor/approvals/backends.h"

#include "base/error.h"
#include "policy/rules/host.h"

namespace cordon {
namespace {

// Also ends a chain that contains itself.
constexpr int kMostChainSteps = 64;

void add_routes(const auto& rules, std::optional<Decision> fallback, std::vector<ApprovalRoute>& routes) {
  if (fallback == Decision::approve) routes.emplace_back();
  for (const auto& rule : rules) {
    if (rule.decision == Decision::approve) routes.push_back(rule.approval);
  }
}

void add_routes(const EndpointPolicy& endpoints, std::vector<ApprovalRoute>& routes) {
  add_routes(endpoints.rules, endpoints.fallback, routes);
}

void add_routes(const ToolEdgeSettings& edge, std::vector<ApprovalRoute>& routes) {
  add_routes(edge.rules, edge.fallback, routes);
  for (const ToolCredentialUse& use : edge.sandbox.credentials) add_routes(use.endpoints, routes);
}

[[noreturn]] void refuse(const std::string& name, const std::string& cause, const std::string& remedy) {
  throw Error("bad-approval-backend", "the approval backend " + shell_word(name) + " " + cause, remedy);
}

bool check_backend(const ApprovalSettings& settings, const std::string& name, int& steps) {
  if (name != kPersonBackend && !settings.backends.contains(name))
    refuse(name, "is not defined", "add it to security.approval_backends");
  if (++steps > kMostChainSteps)
    refuse(name, "is in a chain that contains itself, or is too long", "shorten the chain");
  const ApprovalBackendSetting& backend = find_backend(settings, name);
  if (backend.type == "webhook") {
    const auto url = Url::parse(backend.url);
    if (!url || (!url->tls && !url->server.host.is_local()))
      refuse(name, "needs an https URL, or an http one on loopback", "correct its `url`");
    return false;
  }
  if (backend.type != "chain") return true;
  if (backend.backends.empty()) refuse(name, "is an empty chain", "name its members in `backends`");
  bool asks_person = false;
  for (const std::string& member : backend.backends)
    asks_person = check_backend(settings, member, steps) || asks_person;
  return asks_person;
}

}  // namespace

std::vector<ApprovalRoute> approval_routes(const Settings& settings) {
  std::vector<ApprovalRoute> routes(settings.approvals.capability_elevation ? 1 : 0);
  for (const auto& [name, credential] : settings.network.custom_credentials) add_routes(credential.endpoints, routes);
  for (const auto& [name, credential] : settings.broker.credentials) add_routes(credential.route.endpoints, routes);
  for (const auto& [name, tool] : settings.broker.tools) {
    if (tool.sandbox) add_routes(*tool.sandbox, routes);
    for (const auto& [caller, edge] : tool.from) add_routes(edge, routes);
  }
  return routes;
}

std::string backend_name(const ApprovalSettings& settings, const ApprovalRoute& route) {
  if (!route.backend.empty()) return route.backend;
  return settings.defaults.backend.empty() ? kPersonBackend : settings.defaults.backend;
}

const ApprovalBackendSetting& find_backend(const ApprovalSettings& settings, const std::string& name) {
  static const ApprovalBackendSetting person{.type = kPersonBackend};
  const auto found = settings.backends.find(name);
  return found == settings.backends.end() ? person : found->second;
}

bool check_backends(const ApprovalSettings& settings, const std::vector<ApprovalRoute>& routes) {
  bool asks_person = false;
  for (const ApprovalRoute& route : routes) {
    int steps = 0;
    asks_person = check_backend(settings, backend_name(settings, route), steps) || asks_person;
  }
  return asks_person;
}

}  // namespace cordon
