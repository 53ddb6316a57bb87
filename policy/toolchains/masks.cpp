#include "policy/toolchains/masks.h"

#include <algorithm>
#include <deque>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/phantom.h"
#include "base/wildcard.h"
#include "policy/formats/secrets.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

constexpr std::string_view kMaskScheme = "mask://";
constexpr std::size_t kMostDirectoriesSearched = 200;

std::string dotted(std::string key) {
  std::ranges::replace(key, ' ', '.');
  return key;
}

// Empty unless the sandbox would be shown a masked copy.
std::vector<Field> masked_fields(const Policy& policy, const CanonicalPath& traced) {
  const auto format = masked_format(traced.path, traced.links);
  if (!format || substitute_for(policy.files, traced.path, traced.links) != Substitute::masked) return {};
  try {
    return read_fields(*format, try_read_file(traced.path, kMaxSettingsBytes).value_or(""));
  } catch (const Error&) {
    return {};
  }
}

// The files that the masks name, and what their globs match where the command starts. Sorted, so .env comes first.
Strings nearby_masked_files(const Policy& policy) {
  Strings files;
  for (const Restriction& rule : policy.files.restrictions) {
    if (rule.substitute != Substitute::masked) continue;
    if (!rule.pattern.is_glob()) files.push_back(rule.pattern.root());
    for (const std::string& name : rule.pattern.is_glob() ? list_directory(policy.cwd) : Strings{}) {
      if (rule.reach(join_path(policy.cwd, name)) == Reach::covered) files.push_back(join_path(policy.cwd, name));
    }
  }
  std::ranges::sort(files);
  return files;
}

// A service's routes share one key.
void give_key(NetworkPolicy& network, CredentialRoute model, const std::string& source, const std::string& secret) {
  const std::string phantom = model.phantom.empty() ? new_phantom_key(secret) : model.phantom;
  for (CredentialRoute& route : network.routes) {
    if (route.key != model.key || route.service != model.service) continue;
    route.phantom = phantom;
    if (source.empty()) continue;
    route.key = source;
    route.fetch = [secret] { return secret; };
  }
}

void tie_named_value(Policy& policy, CredentialRoute& route, const HostEnv& host, ToolchainPlan& plan) {
  const std::string reference = route.key.substr(kMaskScheme.size());
  const std::string file = reference.substr(0, reference.rfind('#'));
  const std::string key = reference.substr(std::min(file.size() + 1, reference.size()));
  const CanonicalPath traced =
      trace_path(file.starts_with("~/") ? host.home + file.substr(1) : join_path(policy.workspace, file));
  const std::vector<Field> fields = masked_fields(policy, traced);
  const auto found =
      std::find_if(fields.rbegin(), fields.rend(), [&](auto& field) { return dotted(field.key) == key; });
  if (found == fields.rend() || found->value.empty()) {
    throw Error("secret-unavailable", "cannot load the secret " + route.key + ": no masked file has that value",
                "write mask://FILE#NAME, and add --mask " + shell_word(file));
  }
  if (!route.fetch) give_key(policy.network, route, route.key, found->value);
  plan.phantoms[{traced.path, found->key}] = route.phantom;
}

// A masked value with the name of a route's variable. It is the route's key if the user has asked for that route, and
// the variable is not set.
void tie_variables(Policy& policy, const Settings& settings, const HostEnv& host, ToolchainPlan& plan) {
  for (const std::string& file : nearby_masked_files(policy)) {
    const CanonicalPath traced = trace_path(file);
    for (const Field& field : masked_fields(policy, traced)) {
      for (CredentialRoute& route : policy.network.routes) {
        if (field.value.empty() || std::ranges::count(route.phantom_variables, field.key) == 0 ||
            options_of(route).login)
          continue;
        const bool asked = std::ranges::count(settings.network.credentials, route.service, &Sourced::value) > 0;
        const bool by_variable = route.key == "env://" + field.key || route.key == to_lower(field.key);
        const bool supplies = asked && by_variable && host.get(field.key).empty();
        if (!supplies && !asked && host.get(field.key) != field.value) continue;
        give_key(policy.network, route, supplies ? fmt::format("{}{}#{}", kMaskScheme, file, field.key) : "",
                 field.value);
        plan.phantoms[{traced.path, field.key}] = route.phantom;
      }
    }
  }
}

// Breadth first, and only so far, since every start pays for it.
std::optional<std::string> find_namesake(const Policy& policy, const std::string& name) {
  std::deque<std::string> directories{policy.workspace};
  for (std::size_t seen = 0; !directories.empty() && seen < kMostDirectoriesSearched; ++seen, directories.pop_front()) {
    const std::string path = join_path(directories.front(), name);
    if (exists(path) && decide_file(policy.files, path, Access::read).allowed()) return path;
    Strings entries = list_directory(directories.front());
    std::erase_if(entries, [](const std::string& entry) { return contains(entry, ".") || entry == "node_modules"; });
    entries.resize(std::min(entries.size(), kMostDirectoriesSearched));
    for (const std::string& entry : entries) {
      const std::string inner = join_path(directories.front(), entry);
      if (S_ISDIR(link_status_of(inner).value_or(FileStatus{}).st_mode)) directories.push_back(inner);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Format> masked_format(const std::string& path, const Strings& links) {
  std::optional<Format> format = format_of(path);
  for (auto link = links.rbegin(); link != links.rend() && !format; ++link) format = format_of(*link);
  return format;
}

std::string masked_copy(Format format, std::string_view bytes, const std::string& path, const ToolchainPlan& plan) {
  // Kubernetes and others list variables as {name: DB_PASSWORD, value: ...}.
  std::string named_parent;
  std::string name;
  return rewrite_fields(format, bytes, [&](Field& field) {
    const std::string parent = field.key.substr(0, field.key.rfind(' ') + 1);
    const std::string last = to_lower(field.key.substr(parent.size()));
    if (last == "name" || last == "key") {
      named_parent = parent;
      name = field.value.substr(0, kMaxFieldKeyBytes);
    }
    if (last == "value" && parent == named_parent) field.value = without_secrets(name, field.value);
    const auto tied = plan.phantoms.find({path, field.key});
    field.value = tied != plan.phantoms.end() ? tied->second : without_secrets(field.key, field.value);
  });
}

void tie_masks_to_routes(Policy& policy, const Settings& settings, const HostEnv& host, ToolchainPlan& plan) {
  for (CredentialRoute& route : policy.network.routes) {
    if (route.key.starts_with(kMaskScheme)) tie_named_value(policy, route, host, plan);
  }
  if (!policy.network.routes.empty()) tie_variables(policy, settings, host, plan);
}

void note_namesakes(Policy& policy, const Settings& settings, const HostEnv& host) {
  for (const RestrictionSetting& rule : settings.filesystem.hide) {
    const std::string& name = rule.pattern;
    if (rule.built_in || name.find_first_of("/~$") != std::string::npos || has_wildcard(name)) continue;
    if (const auto other = find_namesake(policy, name)) {
      policy.notices.push_back(fmt::format("{} ({}) is one file, and {} stays readable; {} covers each of that name",
                                           printable(name), rule.origin.text(), host.display(*other),
                                           shell_word("**/" + name)));
    }
  }
}

}  // namespace cordon
