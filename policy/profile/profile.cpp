#include "policy/profile/profile.h"
#include "policy/profile/moved_state.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <set>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/otlp_settings.h"
#include "policy/profile/project.h"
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

void add_project(const std::optional<ProjectPolicy>& project, const HostEnv& host, const std::string& workspace,
                 const Strings& loaded, Settings& settings) {
  std::set<std::string> files{join_path(workspace, kProjectFile),
                              join_path(project_top(host, workspace), kProjectFile)};
  if (project) {
    settings.project = std::make_shared<const ProjectPolicy>(*project);
    const auto changed = project->changed_file();
    settings.notices.push_back(
        changed ? host.display(*changed) + " has changed; the version that you trusted is in force until `cordon trust`"
                : "the project's policy, " + host.display(project->file()) + ", is in force");
    files.insert(project->file());
  }
  // Relative, so that it holds in a run's worktree too.
  settings.filesystem.protect.push_back({kProjectFile, Origin::own("the project's policy"), true});
  for (const std::string& file : files) {
    if (parent_path(file) != workspace)
      settings.filesystem.protect.push_back({literal_pattern(file), Origin::own("the project's policy"), true});
    const auto is_it = [&](const std::string& other) { return canonical_path(other) == canonical_path(file); };
    if (exists(file) && (!project || file != project->file()) && std::ranges::none_of(loaded, is_it))
      settings.notices.push_back(host.display(file) +
                                 " is not trusted, and does nothing; `cordon trust` shows what it asks for");
  }
}

void add_exporter(const Node& node, const HostEnv& host, Settings& settings) {
  if (!node) return;
  settings.otlp = std::make_shared<const OtlpSettings>(read_otlp_settings(node, host.home));
  for (const std::string& file : secret_files(*settings.otlp, host.xdg("XDG_CONFIG_HOME") + "/cordon/config.json"))
    settings.filesystem.hide.push_back({file, Origin::own("the collector's login"), false, true});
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
                       const std::optional<std::string>& workdir, const Strings& earlier) {
  const std::string command(base_name(command_name));
  const bool from_command = !profile && command != "default" && has_own_profile(host, command);
  const std::string workspace = workdir ? canonical_path(join_path(host.cwd, *workdir)) : host.cwd;
  const std::optional<ProjectPolicy> project = trusted_project(host, workspace);
  const ResolvedProfile resolved =
      resolve_profile(host, {.profile = profile.value_or(from_command ? command : "default"),
                             .with_config = true,
                             .workspace = workspace,
                             .earlier = earlier,
                             .named = profile.has_value(),
                             .project = project ? &*project : nullptr});
  Settings settings = settings_from(resolved.rules);
  settings.profiles = earlier;
  if (profile || from_command || earlier.empty())
    settings.profiles.insert(profile ? settings.profiles.end() : settings.profiles.begin(), resolved.location.name);
  settings.profile = join(settings.profiles, " + ");
  settings.network.hosts_are_whole = resolved.hosts_are_whole;
  std::ranges::copy(resolved.network_profiles, std::back_inserter(settings.network.network_profiles));
  add_project(project, host, workspace, resolved.files, settings);
  add_exporter(resolved.rules["audit"]["otlp"], host, settings);
  settings.profile_from_command = from_command;
  for (const Node& option : resolved.rules["command_options"][command].items)
    settings.command_options.push_back(option.text);
  settings.notices.insert(settings.notices.begin(), resolved.notices.begin(), resolved.notices.end());
  protect_policy_files(resolved.files, settings.filesystem);
  follow_moved_state(host, settings);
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
