#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/rules/environment.h"
#include "policy/toolchains/registries.h"

namespace cordon {

// One of a toolchain's settings, from a file or a variable.
struct ToolSetting {
  Field given;
  Field shown;  // what the sandbox gets
  Origin origin;
  bool is_variable = false;
  bool left_out = false;  // it may be a secret, and is not understood
};

// Puts phantoms in place of the logins in the user's settings, and takes out what else may be secret.
class LoginShield {
 public:
  // `trusts` says whether no sandbox can change a file.
  LoginShield(NetworkPolicy& network, const HostEnv& host, const EnvironmentRules& rules,
              std::function<bool(const std::string&)> trusts)
      : network_(network), access_(network), host_(host), rules_(rules), trusts_(std::move(trusts)) {}

  void shield(const Toolchain& toolchain, std::vector<ToolSetting>& settings);
  // After every toolchain. It keeps only the machines that are their registries.
  void shield_netrc(std::vector<ToolSetting>& settings);
  const std::vector<HostPort>& java_servers() const { return access_.java_servers; }
  bool wants_netrc() const { return !netrc_registries_.empty(); }

  // With ${NAME} and its like replaced. Empty if a variable is unset.
  std::optional<std::string> expanded(std::string_view value, Strings* names = nullptr) const;
  // The user lets the sandbox have its real value.
  bool is_forwarded(const std::string& variable) const;

  std::map<std::string, std::string> stand_ins;  // by secret
  Strings referenced;                            // the variables that secrets were taken from
  Strings authorities;

 private:
  class Pass;

  NetworkPolicy& network_;
  RegistryAccess access_;
  const HostEnv& host_;
  const EnvironmentRules& rules_;
  std::function<bool(const std::string&)> trusts_;
  std::vector<Registry> netrc_registries_;
};

}  // namespace cordon
