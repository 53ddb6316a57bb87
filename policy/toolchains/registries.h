#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/rules/network.h"
#include "policy/toolchains/table.h"

namespace cordon {

// A registry that the user's own settings name.
struct Registry {
  Url url;
  const Toolchain* toolchain = nullptr;
  Origin origin;
  std::string authority;  // a file of certificates, or empty
};

// Adds the user's registries to a network policy.
class RegistryAccess {
 public:
  explicit RegistryAccess(NetworkPolicy& network) : network_(network), before_(network) {}

  // Where the policy allows the toolchain's public registry, as far as it allows that.
  void allow(const Registry& registry);

  // Lets the proxy add `secret` to requests that read these registries. Returns its phantom, or nothing if the policy
  // reaches none of them.
  std::optional<std::string> add_login(const std::vector<Registry>& registries, const std::string& secret,
                                       const std::string& header = "");

  std::vector<HostPort> java_servers;  // the registries that a JVM reaches by TLS

 private:
  std::string new_service(std::string_view toolchain);

  NetworkPolicy& network_;
  const NetworkPolicy before_;
  std::map<std::string, std::string> phantoms_;  // by secret
  std::map<std::string_view, unsigned> services_;
};

}  // namespace cordon
