#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>

#include "base/text.h"

namespace cordon {

using Environment = std::map<std::string, std::string, std::less<>>;

// Later duplicates of a name are dropped, as getenv would never see them.
Environment parse_environment(const Strings& entries);
Strings environment_entries(const Environment& environment);

// What cordon was started with. Everything that depends on the user's environment reads it from here.
struct HostEnv {
  Environment variables;
  std::string cwd;
  std::string home;  // canonical, like the directories below
  uid_t uid = 0;

  static HostEnv capture();

  std::string get(std::string_view name) const;  // empty if unset
  // XDG_CONFIG_HOME, XDG_DATA_HOME, XDG_STATE_HOME, XDG_CACHE_HOME or XDG_RUNTIME_DIR, with its default.
  std::string xdg(std::string_view name) const;
  std::string config_dir() const;
  std::string state_dir() const;
  std::string cache_dir() const;

  // The canonical form of a path that may be relative, or start with ~, $HOME or $XDG_*.
  std::string locate(std::string_view path) const;
  // With HOME shortened to ~, and printable.
  std::string display(std::string_view path) const;
};

}  // namespace cordon
