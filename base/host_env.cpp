#include "base/host_env.h"

#include <pwd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/path.h"

namespace cordon {

Environment parse_environment(const Strings& entries) {
  Environment environment;
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos && equals > 0)
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return environment;
}

Strings environment_entries(const Environment& environment) {
  Strings entries;
  for (const auto& [name, value] : environment) entries.push_back(name + "=" + value);
  return entries;
}

HostEnv HostEnv::capture() {
  Strings entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  HostEnv host{.variables = parse_environment(entries), .cwd = current_directory(), .uid = ::geteuid()};
  std::string home = host.get("HOME");
  if (!home.starts_with('/')) {
    const passwd* account = ::getpwuid(host.uid);
    if (account == nullptr) throw Error("no-home", "HOME is not set, and this user has no account entry", "set HOME");
    home = account->pw_dir;
  }
  host.home = canonical_path(home);
  return host;
}

std::string HostEnv::get(std::string_view name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

std::string HostEnv::xdg(std::string_view name) const {
  if (const std::string value = get(name); value.starts_with('/')) return lexical_path(value);
  if (name == "XDG_CONFIG_HOME") return join_path(home, ".config");
  if (name == "XDG_DATA_HOME") return join_path(home, ".local/share");
  if (name == "XDG_STATE_HOME") return join_path(home, ".local/state");
  if (name == "XDG_CACHE_HOME") return join_path(home, ".cache");
  return name == "XDG_RUNTIME_DIR" ? "/run/user/" + std::to_string(uid) : "";
}

std::string HostEnv::config_dir() const {
  return canonical_path(xdg("XDG_CONFIG_HOME") + "/cordon");
}

std::string HostEnv::state_dir() const {
  return canonical_path(xdg("XDG_STATE_HOME") + "/cordon");
}

std::string HostEnv::cache_dir() const {
  return canonical_path(xdg("XDG_CACHE_HOME") + "/cordon");
}

std::string HostEnv::locate(std::string_view path) const {
  for (const std::string_view prefix : {"~/", "$HOME/", "${HOME}/"}) {
    if (path.starts_with(prefix)) return canonical_path(join_path(home, path.substr(prefix.size())));
  }
  if (path.starts_with("$XDG_") && contains(path, "/")) {
    const std::size_t slash = path.find('/');
    return canonical_path(xdg(path.substr(1, slash - 1)).append(path.substr(slash)));
  }
  return canonical_path(join_path(cwd, path));
}

std::string HostEnv::display(std::string_view path) const {
  if (home == "/" || !is_within(path, home)) return printable(path);
  return "~" + printable(path.substr(home.size()));
}

}  // namespace cordon
