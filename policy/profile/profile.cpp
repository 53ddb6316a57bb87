#include "policy/profile/profile.h"

#include <algorithm>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/store.h"
#include "policy/profile/to_settings.h"

namespace cordon {
namespace {

// A pattern that matches `path` alone, whatever characters it holds.
std::string literal_pattern(std::string_view path) {
  std::string pattern;
  for (const char c : path) {
    if (c == '$') pattern += '$';
    if (c == '*' || c == '?' || c == '[' || c == '\\') pattern += '\\';
    pattern += c;
  }
  return pattern;
}

// Or this run could write the policy of the next.
void protect_policy_files(const Strings& files, FilesystemSettings& filesystem) {
  for (const std::string& file : files) {
    const auto status = status_of(file);
    if (!status || !S_ISREG(status->st_mode) || file.starts_with("/dev/") || file.starts_with("/proc/")) continue;
    const std::string named = join_path(canonical_path(parent_path(file)), base_name(file));
    filesystem.protect.push_back({literal_pattern(named), Origin::own("this run's policy file"), true});
    if (const std::string real = canonical_path(named); real != named) {
      filesystem.protect.push_back({literal_pattern(real), Origin::own("this run's policy file"), true});
    }
  }
}

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

std::string variable_value(std::string_view name, const HostEnv& host, const std::string& workspace,
                           const std::string& tmpdir) {
  if (name == "HOME") return host.home;
  if (name == "WORKDIR") return workspace;
  if (name == "TMPDIR") return tmpdir;
  if (name == "UID") return std::to_string(host.uid);
  if (name == "NONO_CONFIG") return host.xdg("XDG_CONFIG_HOME") + "/nono";
  if (name == "NONO_PACKAGES") return host.xdg("XDG_CONFIG_HOME") + "/nono/packages";
  if (std::string directory = name.starts_with("XDG_") ? host.xdg(name) : ""; !directory.empty()) return directory;
  return host.get(name);
}

}  // namespace

Settings load_settings(const HostEnv& host, const std::optional<std::string>& profile, const std::string& command_name,
                       const std::optional<std::string>& workdir) {
  const std::string command(base_name(command_name));
  const bool from_command = !profile && command != "default" && has_own_profile(host, command);
  const ResolvedProfile resolved =
      resolve_profile(host, {.profile = profile.value_or(from_command ? command : "default"),
                             .with_config = true,
                             .workspace = workdir ? canonical_path(join_path(host.cwd, *workdir)) : host.cwd});
  Settings settings = settings_from(resolved.rules);
  settings.profile = resolved.location.name;
  settings.profile_from_command = from_command;
  for (const Node& option : resolved.rules["command_options"][command].items)
    settings.command_options.push_back(option.text);
  settings.notices.insert(settings.notices.begin(), resolved.notices.begin(), resolved.notices.end());
  protect_policy_files(resolved.files, settings.filesystem);
  return settings;
}

std::optional<std::string> expand_variables(const std::string& text, const HostEnv& host, const std::string& workspace,
                                            const std::string& tmpdir) {
  const bool at_home = text == "~" || text.starts_with("~/");
  std::string result = at_home ? host.home : "";
  std::string_view rest = std::string_view(text).substr(at_home ? 1 : 0);
  for (std::size_t dollar = rest.find('$'); dollar != std::string_view::npos; dollar = rest.find('$')) {
    result += rest.substr(0, dollar);
    rest.remove_prefix(dollar + 1);
    const bool braced = rest.starts_with('{');
    const std::string_view tail = rest.substr(braced ? 1 : 0);
    const std::string_view name(tail.begin(), std::ranges::find_if_not(tail, is_name_character));
    const bool closed = !braced || tail.substr(name.size()).starts_with('}');
    if (name.empty() || !closed || std::isdigit(static_cast<unsigned char>(name[0])) != 0) {
      result += '$';
      if (rest.starts_with('$')) rest.remove_prefix(1);
      continue;
    }
    const std::string value = variable_value(name, host, workspace, tmpdir);
    if (value.empty()) return std::nullopt;
    result += value;
    rest.remove_prefix(name.size() + (braced ? 2 : 0));
  }
  return result.append(rest);
}

}  // namespace cordon
