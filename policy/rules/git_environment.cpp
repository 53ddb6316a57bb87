#include "policy/rules/git_environment.h"

#include <string>

namespace cordon {

void add_git_config(Environment& environment, std::string_view name, std::string_view value) {
  std::string& list = environment["GIT_CONFIG_PARAMETERS"];
  if (!list.empty()) list += ' ';
  // 'name=value' is the form that every git and git-lfs reads. A name with = in it needs the form of git 2.31.
  const std::string entry = std::string(name) + (contains(name, "=") ? '\0' : '=') + std::string(value);
  list += '\'';
  for (const char c : entry) list += c == '\0' ? "'='" : c == '\'' ? "'\\''" : std::string(1, c);
  list += '\'';
}

void keep_git_from_storing_token(Environment& environment, std::uint16_t proxy_port) {
  add_git_config(environment, "credential.http://127.0.0.1:" + std::to_string(proxy_port) + ".helper", "");
}

Environment git_config_variables(const HostEnv& host) {
  Environment variables{{"HOME", host.home}};
  for (const char* name :
       {"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM"}) {
    if (const std::string value = host.get(name); !value.empty()) variables[name] = value;
  }
  return variables;
}

bool is_git_true(std::string_view value) {
  const std::string word = to_lower(value);
  return word == "true" || word == "yes" || word == "on" || parse_unsigned(word).value_or(0) != 0;
}

}  // namespace cordon
