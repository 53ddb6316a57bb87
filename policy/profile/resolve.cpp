// Merges a profile with all that it rests on.
#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/edit.h"
#include "policy/profile/effects.h"
#include "policy/profile/nono.h"
#include "policy/profile/project.h"
#include "policy/profile/store_files.h"

namespace cordon {
namespace {

constexpr std::size_t kMaxExtendsDepth = 10;
constexpr std::size_t kMaxProfiles = 32;
constexpr std::array kRenamedGroups{std::pair{"system_read_linux", "system_read_linux_core"},
                                    std::pair{"homebrew", "homebrew_linux"}};

template <typename Range, typename Value>
bool holds(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != range.end();
}

class Resolver {
 public:
  Resolver(const HostEnv& host, const ProfileRequest& request) : host_(host), request_(request) {
    result_.rules.kind = Node::Kind::object;
  }

  ResolvedProfile resolve() {
    if (request_.with_config) add_config();
    std::vector<ProfileLocation> named;
    for (const std::string& name : request_.earlier) named.push_back(locate(name, nullptr, nullptr));
    result_.location = locate(request_.profile, nullptr, nullptr);
    add_defaults();
    if (request_.named) named.push_back(result_.location);
    if (!request_.named) add(result_.location);
    if (request_.project != nullptr) add_beside([&] { add_project(*request_.project); });
    for (const ProfileLocation& location : named) add_beside([&] { add(location); });
    add_nono_default_denials();
    if (nono_file_) add_nono_defaults(result_.rules, nono_file_, has_other_profile_, result_.notices);
    result_.hosts_are_whole = settle_network(result_.rules, result_.notices);
    if (result_.hosts_are_whole) result_.network_profiles.clear();
    withhold_interpreter_variables(result_.rules, result_.notices);
    add_groups();
    settle_effects(result_.rules, host_, request_.workspace.value_or(host_.cwd), result_.notices);
    return std::move(result_);
  }

  ResolvedProfile resolve_alone(const ProjectPolicy& project) {
    add_project(project);
    return std::move(result_);
  }

  ProjectPolicy pin(const std::string& directory) {
    pinned_ = {.directory = directory};
    add({kProjectFile, "file", pinned_->file()});
    return std::move(*pinned_);
  }

 private:
  // Profiles that are given side by side know nothing of each other, so a built-in's hosts replace no other's.
  void add_beside(const auto& add_one) {
    const Node before = result_.rules["network"]["network_profile"];
    add_one();
    const Node& after = result_.rules["network"]["network_profile"];
    if (before && after && after.source->built_in && after.text != before.text &&
        before.source->origin.name != "default")
      result_.network_profiles.push_back({before.text, before.source->origin});
  }

  void add_config() {
    const std::string path = host_.xdg("XDG_CONFIG_HOME") + "/cordon/config.json";
    if (!exists(path)) return;
    result_.files.push_back(path);
    merge_into(result_.rules, load_config(host_));
  }

  // nono's default.json stands in for a missing one of cordon's, wherever nono would have used it.
  void add_defaults() {
    add({.name = "default", .place = "built-in"});
    if (const auto path = file_in(user_directory(host_), "default")) {
      add(outside_workspace({"default", "user", *path}));
    } else if (const auto nonos = file_in(nono_profiles(host_), "default")) {
      nono_default_ = outside_workspace({"default", "nono", *nonos, true});
      if (result_.location.name == "default") add_nono_default();
    }
  }

  void add_nono_default() {
    const auto location = std::exchange(nono_default_, std::nullopt);
    if (!location) return;
    result_.notices.push_back("nono's " + host_.display(location->path) + " is in force");
    add(*location);
  }

  // Elsewhere it grants nothing, but what it hides stays hidden.
  void add_nono_default_denials() {
    if (!nono_default_) return;
    const Node profile = load_profile_alone(host_, *nono_default_);
    result_.files.push_back(nono_default_->path);
    Node filesystem = profile["filesystem"];
    std::erase_if(filesystem.items, [](const Node& list) { return list.key != "deny"; });
    if (filesystem) add_to_member(result_.rules, std::move(filesystem));
  }

  void add_project(const ProjectPolicy& project) {
    for (const PinnedProfile& file : project.profiles) {
      if (holds(seen_, file.location.path.empty() ? file.location.name : file.location.path)) continue;
      if (file.location.path.empty()) {
        add(file.location);
        continue;
      }
      Node profile = parse_profile(host_, file, &result_.notices);
      anchor_paths(profile, project.directory, request_.workspace.value_or(project.directory), result_.notices);
      merge(std::move(profile), file.location);
    }
  }

  std::vector<ProfileLocation> candidates(const std::string& name, const ProfileLocation* from, bool is_pack) const {
    std::vector<ProfileLocation> found;
    if (!is_profile_name(name)) return found;
    const bool from_built_in = from != nullptr && from->place == "built-in";
    const auto own = from_built_in ? std::nullopt : file_in(user_directory(host_), name);
    const auto nonos = from_built_in || is_pack ? std::nullopt : file_in(nono_profiles(host_), name);
    // As in nono, its user's file wins over a built-in; but not for a file of cordon's, or a command's name.
    const bool nono_first = from != nullptr ? from->nono : request_.named && name != "default";
    if (own) found.push_back({name, "user", *own});
    if (nonos && nono_first) found.insert(from != nullptr ? found.begin() : found.end(), {name, "nono", *nonos, true});
    if (has_built_in_profile(name)) found.push_back({name, "built-in", ""});
    if (name == "claude-code") found.push_back({"claude", "built-in", ""});
    if (nonos && !nono_first) found.push_back({name, "nono", *nonos, true});
    // Last, so that a file planted beside a profile can shadow nothing.
    if (from != nullptr && from->place == "file" && !is_pack) {
      if (const auto path = file_in(std::string(parent_path(from->path)), name))
        found.push_back({name, "file", *path, from->nono});
    }
    return found;
  }

  void note_choice(const std::vector<ProfileLocation>& found) {
    if (found.size() < 2 || found[0].name == "default") return;
    if (found[0].place == "nono") {
      result_.notices.push_back(
          fmt::format("nono's {} is used in place of the built-in profile", host_.display(found[0].path)));
    } else if (found[0].place == "built-in" && found.back().place == "nono") {
      result_.notices.push_back(
          fmt::format("nono's {} is not used; --profile {} uses it", host_.display(found.back().path), found[0].name));
    }
  }

  ProfileLocation locate(const std::string& text, const ProfileLocation* from, const Node* mention) {
    const std::string name = without_pack(text);
    const std::vector<ProfileLocation> found = candidates(name, from, name != text);
    if (from == nullptr) note_choice(found);
    // A profile that extends its own name means the one that it shadows.
    for (const ProfileLocation& location : found) {
      if (from == nullptr || identity(location) != identity(*from)) return outside_workspace(location);
    }
    if (const auto path = installed_pack_profile(host_, text)) return {text, "nono", *path, true};
    if (is_profile_path(name)) {
      const std::string base = from == nullptr ? host_.cwd : std::string(parent_path(canonical_path(from->path)));
      const std::string path = name.starts_with("~/") ? host_.home + name.substr(1) : join_path(base, name);
      const bool nono =
          (from != nullptr && from->nono) || is_within(canonical_path(path), canonical_path(nono_directory(host_)));
      return {name, "file", path, nono};
    }
    if (!found.empty() && name == text) return found.front();
    Strings known;
    for (const ProfileLocation& location : list_profiles(host_)) known.push_back(location.name);
    const auto near = nearest(name, known);
    const std::string cause = fmt::format("there is no profile named \"{}\"", text);
    const std::string remedy = name != text && (!near || *near == name)
                                   ? "install that pack with nono; cordon downloads none"
                               : near ? fmt::format("did you mean \"{}\"?", *near)
                                      : "see `cordon profile list`, or give a file's path, such as ./NAME.json";
    throw mention != nullptr ? mention->error(cause, remedy, "not-found") : Error("profile-not-found", cause, remedy);
  }

  // cordon's own configuration is protected even where a workspace contains it.
  ProfileLocation outside_workspace(const ProfileLocation& location) const {
    if (!request_.workspace || location.path.empty()) return location;
    const std::string path = canonical_path(location.path);
    const std::string& workspace = *request_.workspace;
    if (!is_within(path, workspace) || is_within(host_.home, workspace) || is_within(path, host_.config_dir())) {
      return location;
    }
    throw Error("profile-in-workspace",
                fmt::format("the profile name \"{}\" leads into the workspace, to {}", location.name, path),
                "if you trust that file, give its path in place of the name");
  }

  static std::string identity(const ProfileLocation& location) {
    return location.path.empty() ? location.name : canonical_path(location.path);
  }

  void add(ProfileLocation location) {
    const std::string id = identity(location);
    if (holds(seen_, id)) return;
    seen_.push_back(id);
    PinnedProfile file = read_profile(host_, location, open_.empty() && location.place == "file" && !pinned_);
    open_.push_back(id);
    Node profile = parse_profile(host_, file, &result_.notices);
    file.location.nono = location.nono = profile.source->nono;
    const Node& extends = profile["extends"];
    for (const Node& base : extends.kind == Node::Kind::text ? std::span(&extends, 1) : std::span(extends.items)) {
      if (base.text != "default") add_base(locate(base.text, &location, &base), base);
      if (base.text == "default" && location.nono) add_nono_default();
    }
    open_.pop_back();
    if (pinned_) pinned_->profiles.push_back(std::move(file));
    merge(std::move(profile), location);
  }

  void merge(Node profile, const ProfileLocation& location) {
    if (!location.path.empty()) result_.files.push_back(location.path);
    std::erase_if(profile.items, [](const Node& member) { return member.key == "extends" || member.key == "$schema"; });
    remove_member(result_.rules, "meta");
    if (profile.source->nono) nono_file_ = profile.source;
    has_other_profile_ = has_other_profile_ || (!profile.source->nono && location.name != "default");
    reconcile(result_.rules, profile, result_.notices);
    merge_into(result_.rules, std::move(profile));
    result_.chain.push_back(location.name);
  }

  void add_base(const ProfileLocation& base, const Node& mention) {
    if (holds(open_, identity(base))) {
      throw mention.error(
          fmt::format("profiles extend each other in a circle: {} -> {}", join(open_, " -> "), base.name),
          "remove one `extends`", "cycle");
    }
    if (open_.size() > kMaxExtendsDepth || seen_.size() > kMaxProfiles) {
      throw mention.error(fmt::format("`extends` goes more than {} deep, or takes in more than {} profiles",
                                      kMaxExtendsDepth, kMaxProfiles),
                          "merge some of them", "too-deep");
    }
    add(base);
  }

  // Empty for a group that only macOS has.
  std::string group_name(const Node& mention) const {
    if (contains(mention.text, "_macos")) return "";
    for (const auto& [old_name, name] : kRenamedGroups) {
      if (mention.text == old_name) return name;
    }
    if (holds(groups_, mention.text)) return mention.text;
    const auto near = nearest(mention.text, groups_);
    throw mention.error(fmt::format("there is no group named \"{}\"", mention.text),
                        near ? fmt::format("did you mean \"{}\"?", *near) : "see `cordon profile groups`",
                        "unknown-group");
  }

  // After the profiles, so that a rule which a profile repeats stays the profile's own.
  void add_groups() {
    const Node groups = result_.rules["groups"];
    std::set<std::string> passed{""};
    for (const Node& mention : groups["exclude"].items) passed.insert(group_name(mention));
    for (const Node& mention : groups["include"].items) {
      const std::string name = group_name(mention);
      auto group = passed.insert(name).second ? load_group(name) : std::nullopt;
      if (!group) continue;
      result_.groups.push_back(name);
      std::erase_if(group->items, [](const Node& member) { return member.key == "meta"; });
      merge_into(result_.rules, std::move(*group));
    }
  }

  const HostEnv& host_;
  const ProfileRequest& request_;
  const Strings groups_ = group_names();
  ResolvedProfile result_;
  Strings seen_;
  Strings open_;
  std::optional<ProfileLocation> nono_default_;  // until it is merged
  std::shared_ptr<const Source> nono_file_;      // the last that was merged
  bool has_other_profile_ = false;
  std::optional<ProjectPolicy> pinned_;
};

}  // namespace

ResolvedProfile resolve_profile(const HostEnv& host, const ProfileRequest& request) {
  return Resolver(host, request).resolve();
}

ProjectPolicy pin_project(const HostEnv& host, const std::string& directory) {
  return Resolver(host, {.workspace = directory}).pin(directory);
}

ResolvedProfile resolve_project_alone(const HostEnv& host, const ProjectPolicy& project) {
  return Resolver(host, {}).resolve_alone(project);
}

}  // namespace cordon
