#include "policy/build/draft.h"

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/build.h"
#include "policy/profile/json.h"
#include "policy/profile/store.h"

namespace cordon {

void Draft::save() const {
  make_directories(std::string(parent_path(path)));
  replace_file(path, profile.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n", 0644);
}

Draft start_draft(const Settings& settings, const HostEnv& host, const std::string& program,
                  const std::optional<std::string>& output, bool force) {
  const std::string command(base_name(program));
  const std::string name = is_profile_name(command) ? command : "command";
  Strings bases;
  for (const std::string& each : settings.profiles)
    bases.push_back(is_profile_path(each) ? canonical_path(resolve_profile(host, {each}).location.path) : each);
  const std::string base = bases.back();
  const std::string named = output ? join_path(host.cwd, *output) : host.config_dir() + "/drafts/" + name + ".json";
  const std::string path = join_path(canonical_path(parent_path(named)), base_name(named));
  if (canonical_path(path) == base)
    return {path, node_json(load_profile_alone(host, {settings.profile, "file", base}))};
  if (exists(path) && !force) {
    throw Error("profile-exists", path + " exists",
                "add to it with --profile " + shell_word(path) + ", or replace it with --force");
  }
  return {path,
          {{"extends", bases.size() == 1 ? nlohmann::ordered_json(base) : nlohmann::ordered_json(bases)},
           {"meta", {{"name", name}, {"description", "What " + name + " was refused in a trial run"}}}}};
}

Settings learning_settings(Settings settings, const std::string& draft) {
  if (resolve_tier(settings) != Tier::sandbox || settings.worktree ||
      (settings.watch && settings.watch->origin.is_flag())) {
    throw Error("usage", "learning runs in the sandbox tier, in place, with every open watched",
                "leave out --tier, --worktree, --watch and danger_full_access");
  }
  settings.watch = {"all", Origin::own("cordon learn")};
  settings.filesystem.protect.push_back({draft, Origin::own("the draft profile"), false, true});
  settings.network.observe = true;
  return settings;
}

}  // namespace cordon
