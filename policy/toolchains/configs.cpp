#include "policy/toolchains/configs.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/formats/secrets.h"

namespace cordon {
namespace {

constexpr std::size_t kMostSettings = 5000;
// Shorter ones turn up in ordinary values.
constexpr std::size_t kShortestSecret = 8;

// One file, whose settings are those from `first` on in its toolchain's list.
struct Document {
  CanonicalPath traced;
  Format format;
  std::string bytes;
  Origin origin;
  std::size_t first = 0;
};

Strings files_at(const std::string& place) {
  if (place.empty() || !contains(base_name(place), "*")) return place.empty() ? Strings{} : Strings{place};
  Strings files;
  for (const std::string& name : list_directory(std::string(parent_path(place)))) {
    if (wildcard_match(base_name(place), name)) files.push_back(join_path(parent_path(place), name));
  }
  std::ranges::sort(files);
  return files;
}

class Configs {
 public:
  Configs(Policy& policy, const Settings& settings, const HostEnv& host, bool serves, ToolchainPlan& plan,
          std::vector<Restriction>& rules)
      : policy_(policy), settings_(settings), host_(host), serves_(serves), plan_(plan), rules_(rules) {
    for (const auto& [name, value] : host.variables) lower_names_.emplace_back(to_lower(name), &name);
  }

  UsersSettings run() {
    UsersSettings all;
    for (const Toolchain& toolchain : toolchains()) {
      std::vector<ToolSetting>& list = all[&toolchain];
      std::vector<Document> documents;
      for (const ConfigFile& config : toolchain.configs) read(config, documents, list);
      if (serves_) read_variables(toolchain, list);
      if (list.empty() && documents.empty()) continue;
      shield().shield(toolchain, list);
      for (const Document& document : documents) serve(document, list);
      for (const ToolSetting& setting : list) pass_variable(setting);
    }
    plan_java_trust();
    if (!unserved_.empty()) {
      policy_.notices.push_back("the settings in " + join(unserved_, ", ") + " do not apply: that needs " +
                                (settings_.supervised ? "--watch refusals" : "`cordon run`"));
    }
    if (!shield_) return all;
    if (shield_->wants_netrc()) serve_netrc();
    hide_secrets_in_variables();
    plan_.authorities = shield_->authorities;
    std::ranges::copy(plan_.authorities, std::back_inserter(plan_.readable));
    return all;
  }

 private:
  LoginShield& shield() {
    if (!shield_) {
      shield_.emplace(policy_.network, host_, settings_.environment,
                      [this](const std::string& path) { return exists(path) && !policy_.may_write(path); });
    }
    return *shield_;
  }

  // The configs share their directories, so each of those is looked at once.
  CanonicalPath trace(const std::string& path) {
    if (path == host_.home || path == "/") return {path};
    if (const auto known = traced_.find(path); known != traced_.end()) return known->second;
    const std::string directory(parent_path(path));
    CanonicalPath traced = trace(directory);
    traced.path = join_path(traced.path, base_name(path));
    const auto status = missing_.contains(directory) ? std::nullopt : link_status_of(traced.path);
    if (!status) missing_.insert(path);
    return traced_[path] = status && S_ISLNK(status->st_mode) ? trace_path(path) : traced;
  }

  bool is_writable(const CanonicalPath& traced) const {
    return policy_.may_write(traced.path) ||
           std::ranges::any_of(traced.links, std::bind_front(&Policy::may_write, &policy_));
  }

  // The user has asked for the file itself.
  bool is_given_whole(const std::string& path) const {
    const auto lifts = [&](const RestrictionSetting& bypass) {
      return !bypass.built_in && is_within(path, host_.locate(bypass.pattern));
    };
    const FileDecision decision = decide_file(policy_.files, path, Access::read);
    if (!decision.allowed()) return false;
    return (decision.grant->path == path && decision.grant->origin.kind != Origin::Kind::group) ||
           std::ranges::any_of(settings_.filesystem.bypass, lifts);
  }

  // By a rule that no copy may get around.
  bool is_closed(const std::string& path) const {
    const auto closes = [&](const Restriction& rule) {
      return rule.hides && rule.substitute == Substitute::none && rule.lifting != Lifting::by_bypass &&
             rule.reach(path) == Reach::covered;
    };
    return std::ranges::any_of(policy_.files.restrictions, closes) ||
           std::ranges::any_of(policy_.files.inactive, closes);
  }

  // A later run believes what the file says of registries, so no run may write it.
  void protect(const CanonicalPath& traced) {
    const auto lifts = [&](const RestrictionSetting& bypass) {
      return is_within(traced.path, host_.locate(bypass.pattern));
    };
    if (std::ranges::any_of(settings_.filesystem.bypass, lifts)) return;
    const Origin origin = Origin::own("a toolchain's config");
    rules_.push_back({.pattern = PathPattern(traced.path), .origin = origin});
    for (const std::string& link : traced.links) rules_.push_back({.pattern = PathPattern(link), .origin = origin});
  }

  bool may_trust(const ConfigFile& config, const std::string& path, const CanonicalPath& traced) {
    if (!is_writable(traced)) return true;
    // One that a variable names is protected only while that is set.
    const std::string usual = locate_place(config.place.substr(config.place.rfind('|') + 1), host_);
    if (!wildcard_match(base_name(usual), base_name(path)) || parent_path(usual) != parent_path(path)) return false;
    if (is_given_whole(traced.path)) return false;
    protect(traced);
    // A file of a new name could be made beside it.
    return !contains(base_name(config.place), "*");
  }

  void read(const ConfigFile& config, std::vector<Document>& documents, std::vector<ToolSetting>& list) {
    for (const std::string& path : files_at(locate_place(config.place, host_))) {
      const CanonicalPath traced = trace(path);
      const bool there = !missing_.contains(path);
      const bool known = std::ranges::any_of(documents, [&](auto& each) { return each.traced.path == traced.path; });
      const bool usable = may_trust(config, path, traced) && serves_ && there && !known && !is_closed(traced.path) &&
                          !is_given_whole(traced.path) && load({traced, config.format}, path, documents, list);
      if (there && !serves_ && settings_.tool_config &&
          !decide_file(policy_.files, traced.path, Access::read).allowed())
        unserved_.push_back(host_.display(path));
      if (config.folder.empty() || policy_.cache_dir.empty()) continue;
      const bool found_anyway = config.inherited && is_within(policy_.workspace, parent_path(parent_path(path)));
      const bool readable =
          usable || (serves_ && there && decide_file(policy_.files, traced.path, Access::read).allowed());
      plan_.links.push_back(
          {join_path(join_path(policy_.cache_dir, config.folder), base_name(path)), path, readable && !found_anyway});
    }
  }

  bool load(Document document, const std::string& path, std::vector<Document>& documents,
            std::vector<ToolSetting>& list) {
    if (!S_ISREG(status_of(path).value_or(FileStatus{}).st_mode)) return false;
    document.origin = Origin::own(host_.display(path));
    try {
      document.bytes = read_file(document.traced.path, kMaxSettingsBytes);
      const std::vector<Field> fields = read_fields(document.format, document.bytes);
      if (fields.size() > kMostSettings) throw Error("unreadable-settings", "it has more than 5000 settings", "");
      document.first = list.size();
      for (const Field& field : fields) list.push_back({field, field, document.origin});
      documents.push_back(std::move(document));
      return true;
    } catch (const Error& error) {
      policy_.notices.push_back(document.origin.name + " is hidden, so its settings do not apply: " + error.what());
      rules_.push_back({PathPattern(document.traced.path), true, Origin::own("a toolchain's config")});
      return false;
    }
  }

  void read_variables(const Toolchain& toolchain, std::vector<ToolSetting>& list) const {
    if (toolchain.variables.empty() || host_.variables.contains(toolchain.exported_if)) return;
    const Strings patterns = alternatives(toolchain.variables);
    for (const auto& [lower, name] : lower_names_) {
      if (!matches_any(patterns, lower)) continue;
      const Field field{*name, host_.get(*name)};
      const auto passed = policy_.environment.find(*name);
      if (passed != policy_.environment.end() ? passed->second == field.value : is_withheld(*name))
        list.push_back({field, field, {Origin::Kind::variable, *name}, true});
    }
  }

  bool is_withheld(const std::string& name) const { return std::ranges::count(policy_.withheld_variables, name) > 0; }

  void set_variable(const std::string& name, const std::string& value) {
    policy_.environment[name] = value;
    std::erase(policy_.withheld_variables, name);
  }

  void pass_variable(const ToolSetting& setting) {
    const std::string& name = setting.given.key;
    if (!setting.is_variable || shield_->is_forwarded(name)) return;
    if (setting.shown.dropped) {
      policy_.environment.erase(name);
    } else if (setting.shown.value != setting.given.value &&
               !(is_withheld(name) && setting.shown.value == kMaskedValue)) {
      set_variable(name, setting.shown.value);
    }
  }

  void serve(const Document& document, const std::vector<ToolSetting>& list) {
    ToolchainPlan::Copy copy;
    bool changed = false;
    std::size_t next = document.first;
    copy.text = rewrite_fields(document.format, document.bytes, [&](Field& field) {
      const ToolSetting& setting = list.at(next++);
      changed = changed || setting.shown.dropped || setting.shown.value != field.value;
      if (setting.left_out && !setting.shown.dropped) copy.left_out.push_back(field.key);
      field = setting.shown;
    });
    const std::string& path = document.traced.path;
    // Hiding it would slow the run, and gain nothing. A comment could hold a secret too.
    if (!changed && decide_file(policy_.files, path, Access::read).allowed() && !may_hold_secret(document.bytes))
      return;
    rules_.push_back(
        {.pattern = PathPattern(path), .hides = true, .origin = document.origin, .substitute = Substitute::served});
    plan_.copies[path] = std::move(copy);
    plan_.needs_reads_trapped = true;
  }

  static bool may_hold_secret(const std::string& bytes) {
    const auto is_suspect = [](const std::string& line) {
      return contains(to_lower(line), "password") || without_secrets("", line) != line;
    };
    return !is_utf8(bytes) || std::ranges::any_of(split(bytes, '\n'), is_suspect);
  }

  // Java has its own store of authorities. That is replaced only if it would meet the run's.
  void plan_java_trust() {
    std::vector<HostPort> servers = shield_ ? shield_->java_servers() : std::vector<HostPort>{};
    Strings variables;
    for (const Toolchain& toolchain : toolchains()) {
      if (toolchain.java_options.empty() || !policy_.network.needs_proxy()) continue;
      variables.emplace_back(toolchain.java_options);
      for (const std::string& name : alternatives(toolchain.public_hosts)) servers.push_back({Host{name}, 443});
      if (!toolchain.wrapper.empty() && exists(join_path(policy_.workspace, toolchain.wrapper)))
        servers.push_back({Host{std::string(toolchain.wrapper_host)}, 443});
    }
    if (std::ranges::any_of(servers, [&](const HostPort& server) { return is_inspected(policy_.network, server); }))
      plan_.java_options = std::move(variables);
  }

  void serve_netrc() {
    std::vector<Document> documents;
    std::vector<ToolSetting> list;
    read(kNetrc, documents, list);
    shield_->shield_netrc(list);
    for (const Document& document : documents) serve(document, list);
  }

  // A password that is a mere word, such as the user's name, would match by chance.
  bool holds_secret(const std::string& value) const {
    return std::ranges::any_of(shield_->stand_ins, [&](const auto& entry) {
      const std::string& secret = entry.first;
      const bool is_word = secret.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string::npos;
      return secret.size() >= kShortestSecret && !is_word && contains(value, secret);
    });
  }

  // A project's own config may name the same variable, and works with the phantom. Other copies of a secret go.
  void hide_secrets_in_variables() {
    for (const auto& [name, value] : host_.variables) {
      const auto passed = policy_.environment.find(name);
      const bool real = passed != policy_.environment.end() && passed->second == value;
      if (shield_->is_forwarded(name) || (!real && !is_withheld(name))) continue;
      const auto whole = shield_->stand_ins.find(value);
      const bool referenced = whole != shield_->stand_ins.end() && std::ranges::count(shield_->referenced, name) > 0;
      if (referenced && whole->second != kMaskedValue) {
        set_variable(name, whole->second);
      } else if (real && (referenced || holds_secret(value))) {
        policy_.environment.erase(passed);
        policy_.withheld_variables.push_back(name);
      }
    }
  }

  Policy& policy_;
  const Settings& settings_;
  const HostEnv& host_;
  bool serves_;
  ToolchainPlan& plan_;
  std::vector<Restriction>& rules_;
  std::vector<std::pair<std::string, const std::string*>> lower_names_;
  std::optional<LoginShield> shield_;
  std::map<std::string, CanonicalPath> traced_;
  std::set<std::string> missing_;
  Strings unserved_;
};

}  // namespace

UsersSettings carry_over_configs(Policy& policy, const Settings& settings, const HostEnv& host, bool serves,
                                 ToolchainPlan& plan, std::vector<Restriction>& rules) {
  return Configs(policy, settings, host, serves, plan, rules).run();
}

}  // namespace cordon
