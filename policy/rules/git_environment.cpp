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

}  // namespace cordon
