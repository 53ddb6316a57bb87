#include "policy/build/approval_backends.h"

#include "base/error.h"
#include "policy/rules/host.h"

namespace cordon {
namespace {

// Also ends a chain that contains itself.
constexpr int kMostChainSteps = 64;

[[noreturn]] void refuse(const std::string& name, const std::string& cause, const std::string& remedy) {
  throw Error("bad-approval-backend", "the approval backend " + shell_word(name) + " " + cause, remedy);
}

bool check_backend(const ApprovalRules& settings, const std::string& name, int& steps) {
  if (name != kPersonBackend && !settings.backends.contains(name))
    refuse(name, "is not defined", "add it to security.approval_backends");
  if (++steps > kMostChainSteps)
    refuse(name, "is in a chain that contains itself, or is too long", "shorten the chain");
  const ApprovalBackend& backend = find_backend(settings, name);
  if (backend.type == ApprovalBackend::Type::webhook) {
    const auto url = Url::parse(backend.url);
    if (!url || (!url->tls && !url->server.host.is_local()))
      refuse(name, "needs an https URL, or an http one on loopback", "correct its `url`");
    return false;
  }
  if (backend.type != ApprovalBackend::Type::chain) return true;
  if (backend.backends.empty()) refuse(name, "is an empty chain", "name its members in `backends`");
  bool asks_person = false;
  for (const std::string& member : backend.backends)
    asks_person = check_backend(settings, member, steps) || asks_person;
  return asks_person;
}

}  // namespace

std::string backend_name(const ApprovalRules& settings, const ApprovalRoute& route) {
  if (!route.backend.empty()) return route.backend;
  return settings.defaults.backend.empty() ? kPersonBackend : settings.defaults.backend;
}

const ApprovalBackend& find_backend(const ApprovalRules& settings, const std::string& name) {
  static const ApprovalBackend person;
  const auto found = settings.backends.find(name);
  return found == settings.backends.end() ? person : found->second;
}

bool check_backends(const ApprovalRules& settings) {
  bool asks_person = false;
  for (const ApprovalRoute& route : settings.routes) {
    int steps = 0;
    asks_person = check_backend(settings, backend_name(settings, route), steps) || asks_person;
  }
  return asks_person;
}

}  // namespace cordon
