#include "policy/toolchains/caches.h"

#include <algorithm>

#include "base/file.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

constexpr std::string_view kUsualGoProxy = "https://proxy.golang.org,direct";

// A later setting overrides an earlier one, and variables come last.
const ToolSetting* find_setting(const std::vector<ToolSetting>& settings, std::string_view key) {
  const auto is_it = [&](const ToolSetting& each) { return match_key(key, each.given.key).has_value(); };
  const auto found = key.empty() ? settings.rend() : std::find_if(settings.rbegin(), settings.rend(), is_it);
  return found == settings.rend() ? nullptr : &*found;
}

dev_t device_of(std::string path) {
  while (path != "/" && !exists(path)) path = parent_path(path);
  return status_of(path).value_or(FileStatus{}).st_dev;
}

class Caches {
 public:
  Caches(Policy& policy, const Settings& settings, const HostEnv& host, bool shares, bool may_trap, ToolchainPlan& plan)
      : policy_(policy), rules_(settings.environment), host_(host), shares_(shares), may_trap_(may_trap), plan_(plan) {}

  void add(const Toolchain& toolchain, const std::vector<ToolSetting>& settings) {
    for (const Cache& cache : toolchain.caches) add_cache(cache, settings);
    for (const Store& store : toolchain.stores) add_store(store, settings);
    if (!toolchain.record.path.empty() && shares_) add_record(toolchain.record, settings);
  }

 private:
  struct Place {
    std::string hosts;   // empty if it is not a path
    bool moved = false;  // the sandbox has its own
  };

  std::string own(std::string_view folder) const { return join_path(policy_.cache_dir, folder); }

  // The user has decided what the sandbox gets.
  bool is_fixed(const std::string& variable) const {
    return std::ranges::count(rules_.forward, variable) > 0 || rules_.set.contains(variable);
  }

  void set(const std::string& variable, std::string_view option, const std::string& path) {
    if (variable.starts_with("npm_")) policy_.environment.erase(to_upper(variable));  // npm reads either case
    // A script splits options at spaces, whatever quotes them.
    if (!option.empty() && contains(path, " ")) return;
    std::string& value = policy_.environment[variable];
    value = option.empty() ? path : (value.empty() ? "" : value + " ").append(option).append(path);
  }

  std::string as_path(std::string text) const {
    if (text.starts_with("${user.home}")) text.replace(0, text.find('}') + 1, "~");
    if (text.starts_with("~/")) text.replace(0, 1, host_.home);
    return text.starts_with('/') ? lexical_path(text.substr(0, text.find(':'))) : "";  // GOPATH is a list
  }

  std::string named_by_user(const Cache& cache, const std::vector<ToolSetting>& settings) const {
    std::string value = host_.get(cache.variable);
    if (!cache.option.empty()) {
      const std::size_t at = value.rfind(cache.option);
      value = at == std::string::npos ? "" : value.substr(at + cache.option.size());
      value = value.substr(0, value.find(' '));
    }
    const ToolSetting* setting = value.empty() ? find_setting(settings, cache.setting) : nullptr;
    return setting != nullptr ? setting->given.value : value;
  }

  bool is_granted(const std::string& path) const {
    if (path.empty() || policy_.tier != Tier::sandbox) return false;
    const FileDecision decision = decide_file(policy_.files, exists(path) ? canonical_path(path) : path, Access::write);
    return decision.allowed() && decision.grant->is_tree();
  }

  void add_cache(const Cache& cache, const std::vector<ToolSetting>& settings) {
    const std::string variable(cache.variable);
    const std::string named = named_by_user(cache, settings);
    Place& place = places_[cache.folder] = {named.empty() ? locate_place(cache.place, host_) : as_path(named)};
    const bool is_word = place.hosts.empty() && host_.variables.contains(variable);  // as in GOCACHE=off
    if (policy_.cache_dir.empty() || is_word || (cache.option.empty() && is_fixed(variable))) return;
    if (!cache.marker.empty() && (!shares_ || !has_marker(cache.marker))) return;
    place.moved = !is_granted(place.hosts);
    if (!place.moved) return set(variable, cache.option, place.hosts);
    if (!cache.implied || !named.empty()) set(variable, cache.option, own(cache.folder));
    for (const std::string& part : alternatives(cache.parts)) {
      const std::string target = join_path(place.hosts, part);
      plan_.links.push_back({join_path(own(cache.folder), part), target, is_granted(target)});
    }
  }

  bool has_marker(std::string_view marker) const {
    const auto is_there = [&](const std::string& name) {
      return exists(join_path(policy_.workspace, name)) ||
             (policy_.cwd != policy_.workspace && exists(join_path(policy_.cwd, name)));
    };
    return marker.empty() || std::ranges::any_of(alternatives(marker), is_there);
  }

  bool is_needless(const Store& store) const {
    if (store.program.empty()) return false;
    const auto program = find_trusted_program(std::string(store.program), host_.get("PATH"),
                                              std::bind_front(&Policy::may_write, &policy_));
    if (!program) return true;
    const std::string pattern = join_path(parent_path(parent_path(canonical_path(*program))), store.unless);
    return std::ranges::any_of(list_directory(std::string(parent_path(pattern))),
                               [&](const std::string& name) { return wildcard_match(base_name(pattern), name); });
  }

  void add_store(const Store& store, const std::vector<ToolSetting>& settings) {
    const Place& place = places_.at(store.cache);
    if (place.hosts.empty() || !place.moved) return;
    const std::string path = lexical_path(join_path(place.hosts, store.path));
    const bool offline = policy_.network.mode == NetworkMode::off;
    const bool wanted = shares_ && is_directory(path) && !is_granted(path) && (offline || !store.offline_only) &&
                        has_marker(store.marker) && !is_needless(store) &&
                        decide_file(policy_.files, canonical_path(path), Access::read).restriction == nullptr;
    if (store.use == Store::Use::link) plan_.links.push_back({own(store.into), path, wanted, &store});
    if (!wanted || (store.use == Store::Use::go_proxy && !add_go_proxy(path, settings, offline))) return;
    plan_.readable.push_back(path);
    // Some tools try to write there first. Granting that would be the wrong remedy.
    policy_.files.quiet.push_back(canonical_path(path));
    const std::string variable(store.into);
    if (store.use == Store::Use::fallback && (!store.option.empty() || !host_.variables.contains(variable))) {
      // Gradle wants the directory above its store.
      set(variable, store.option, store.path.empty() ? path : std::string(parent_path(path)));
    }
  }

  bool add_go_proxy(const std::string& path, const std::vector<ToolSetting>& settings, bool offline) {
    if (is_fixed("GOPROXY") || (!offline && !may_trap_) || path.find_first_of(",|%#? ") != std::string::npos)
      return false;
    const ToolSetting* users = find_setting(settings, "goproxy");
    const std::string rest = users != nullptr ? users->shown.value : "";
    policy_.environment["GOPROXY"] = ("file://" + path + ",").append(rest.empty() ? kUsualGoProxy : rest);
    if (offline) return true;
    plan_.go_downloads = canonical_path(path);
    return plan_.needs_reads_trapped = true;
  }

  void add_record(const StoreRecord& record, const std::vector<ToolSetting>& settings) {
    const Place& place = places_.at(record.cache);
    if (policy_.cache_dir.empty() || place.hosts.empty()) return;
    const ToolSetting* setting = find_setting(settings, record.setting);
    const std::string named = setting != nullptr ? as_path(setting->given.value) : "";
    const std::string hosts = named.empty() ? join_path(place.hosts, record.store) : named;
    const bool shared = !named.empty() && is_granted(named);
    const std::string used = shared ? named : join_path(place.moved ? own(record.cache) : place.hosts, record.store);
    if (used != hosts) plan_.moved_stores.push_back({&record, used, hosts});
    if (!shared && !has_marker(record.marker)) return;
    plan_.needs_reads_trapped |= may_trap_ && used != hosts;
    if (!shared && (!place.moved || device_of(used) == device_of(policy_.workspace))) return;
    for (const std::string& variable : alternatives(record.variables)) set(variable, "", used);
  }

  Policy& policy_;
  const EnvironmentRules& rules_;
  const HostEnv& host_;
  bool shares_;
  bool may_trap_;
  ToolchainPlan& plan_;
  std::map<std::string_view, Place> places_;  // by folder
};

}  // namespace

void plan_caches(Policy& policy, const Settings& settings, const HostEnv& host, const UsersSettings& users, bool shares,
                 bool may_trap, ToolchainPlan& plan) {
  Caches caches(policy, settings, host, shares, may_trap, plan);
  for (const Toolchain& toolchain : toolchains()) {
    const auto found = users.find(&toolchain);
    caches.add(toolchain, found != users.end() ? found->second : std::vector<ToolSetting>{});
  }
}

}  // namespace cordon
