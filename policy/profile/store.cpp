#include "policy/profile/store.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/check.h"
#include "policy/profile/edit.h"
#include "policy/profile/effects.h"
#include "policy/profile/embedded.h"
#include "policy/profile/nono.h"
#include "policy/profile/project.h"

namespace cordon {
namespace {

constexpr std::size_t kMaxExtendsDepth = 10;
constexpr std::size_t kMaxProfiles = 32;
constexpr std::string_view kGroupFolder = "groups/";
constexpr std::array<std::string_view, 2> kExtensions{".json", ".jsonc"};
constexpr std::array<std::string_view, 2> kPackOwners{"nolabs-ai/", "always-further/"};
constexpr std::array kRenamedGroups{std::pair{"system_read_linux", "system_read_linux_core"},
                                    std::pair{"homebrew", "homebrew_linux"}};

template <typename Range, typename Value>
bool holds(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != range.end();
}

std::optional<std::string_view> stem_of(std::string_view file) {
  for (const std::string_view extension : kExtensions) {
    if (file.ends_with(extension)) return file.substr(0, file.size() - extension.size());
  }
  return std::nullopt;
}

std::optional<std::string_view> embedded_text(const std::string& stem) {
  const auto found = std::ranges::find(embedded_files(), stem + ".json", &EmbeddedFile::name);
  return found == embedded_files().end() ? std::nullopt : std::optional(found->text);
}

Strings embedded_names(std::string_view folder) {
  Strings names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.name.starts_with(folder)) continue;
    const auto stem = stem_of(file.name.substr(folder.size()));
    if (stem && is_profile_name(*stem)) names.emplace_back(*stem);
  }
  std::ranges::sort(names);
  return names;
}

std::string user_directory(const HostEnv& host) {
  return host.xdg("XDG_CONFIG_HOME") + "/cordon/profiles";
}

std::string nono_profiles(const HostEnv& host) {
  return nono_directory(host) + "/profiles";
}

std::optional<std::string> file_in(const std::string& directory, const std::string& name) {
  for (const std::string_view extension : kExtensions) {
    if (std::string path = join_path(directory, name) + std::string(extension); exists(path)) return path;
  }
  return std::nullopt;
}

// The built-in that stands in for one of nono's packs, or `name` itself.
std::string without_pack(std::string name) {
  for (const std::string_view owner : kPackOwners) {
    if (name.starts_with(owner) && !stem_of(name)) name = name.substr(owner.size(), name.find('@') - owner.size());
  }
  return name;
}

// Only a profile that the user gave by its path may be a pipe, as in --profile <(...).
std::string read_document(const std::string& path, const Source& source, bool may_be_pipe) {
  const std::string prefix = source.is_config ? "config-" : "profile-";
  const Fd file = open_path(path, O_RDONLY | O_NOCTTY | (may_be_pipe ? 0 : O_NONBLOCK));
  if (const auto status = status_of(file.get()); file && status && !may_be_pipe && !S_ISREG(status->st_mode))
    throw Error(prefix + "unreadable", source.file + " is not a regular file", "replace it with one, or remove it");
  if (auto text = file ? read_all(file.get(), kMaxDocumentBytes) : std::nullopt) return std::move(*text);
  if (errno == EFBIG) throw Error(prefix + "too-large", source.file + " is larger than 1 MiB", "use a smaller file");
  throw_errno(prefix + (errno == ENOENT ? "not-found" : "unreadable"), "read " + source.file,
              "check the path and its permissions");
}

Source source_of(const HostEnv& host, const ProfileLocation& location) {
  const bool by_path = location.place == "file" && is_profile_path(location.name);
  return {.file = by_path ? location.name : host.display(location.path),
          .origin = {Origin::Kind::profile, location.name},
          .nono = location.nono};
}

Node load_embedded(std::string_view text, const Origin& origin) {
  return parse_document(text, std::make_shared<const Source>(Source{origin.text(), origin, true}));
}

void replace_pack_dir(Node& node, const std::string& directory) {
  for (const std::string_view variable : {"$PACK_DIR", "${PACK_DIR}"}) {
    if (node.text == variable || node.text.starts_with(std::string(variable) + "/")) {
      node.text.replace(0, variable.size(), directory);
    }
  }
  for (Node& item : node.items) replace_pack_dir(item, directory);
}

// `directory` is what $PACK_DIR stands for.
Node parse_profile(const HostEnv& host, const PinnedProfile& file, const std::string& directory, Strings* notices) {
  const auto source = std::make_shared<Source>(source_of(host, file.location));
  Node profile = file.location.path.empty()
                     ? load_embedded(embedded_text(file.location.name).value_or(""), source->origin)
                     : parse_document(file.text, source);
  source->nono = source->nono || declares_nono_schema(profile);
  if (const Strings ignored = check_document(profile, profile_shape()); !ignored.empty() && notices != nullptr) {
    notices->push_back(fmt::format("{}: not implemented, so ignored: {}", source->origin.text(), join(ignored, ", ")));
  }
  if (!file.location.path.empty()) replace_pack_dir(profile, directory);
  if (source->nono) translate_variables(profile, host);
  return profile;
}

PinnedProfile read_profile(const HostEnv& host, ProfileLocation location, bool may_be_pipe) {
  if (location.path.empty()) return {std::move(location)};
  std::string text = read_document(location.path, source_of(host, location), may_be_pipe);
  location.path = canonical_path(location.path);
  return {std::move(location), std::move(text)};
}

Node parse_profile(const HostEnv& host, const PinnedProfile& file, Strings* notices) {
  const std::string_view folder = parent_path(file.location.path);
  const bool in_pack = is_within(folder, nono_directory(host) + "/packages") && base_name(folder) == "profiles";
  return parse_profile(host, file, std::string(in_pack ? parent_path(folder) : folder), notices);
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
    if (embedded_text(name)) found.push_back({name, "built-in", ""});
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
  static std::string group_name(const Node& mention) {
    if (contains(mention.text, "_macos")) return "";
    for (const auto& [old_name, name] : kRenamedGroups) {
      if (mention.text == old_name) return name;
    }
    if (embedded_text(std::string(kGroupFolder) + mention.text)) return mention.text;
    const auto near = nearest(mention.text, group_names());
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
  ResolvedProfile result_;
  Strings seen_;
  Strings open_;
  std::optional<ProfileLocation> nono_default_;  // until it is merged
  std::shared_ptr<const Source> nono_file_;      // the last that was merged
  bool has_other_profile_ = false;
  std::optional<ProjectPolicy> pinned_;
};

void list_files(const std::string& directory, const std::string& place, std::vector<ProfileLocation>& found) {
  Strings files = list_directory(directory);
  std::ranges::sort(files);
  for (const std::string& file : files) {
    const auto stem = stem_of(file);
    if (stem && is_profile_name(*stem))
      found.push_back({std::string(*stem), place, join_path(directory, file), place == "nono"});
  }
}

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

std::vector<ProfileLocation> list_profiles(const HostEnv& host) {
  std::vector<ProfileLocation> found;
  list_files(user_directory(host), "user", found);
  list_files(nono_profiles(host), "nono", found);
  for (const std::string& name : embedded_names("")) found.push_back({name, "built-in", ""});
  return found;
}

Node load_profile_alone(const HostEnv& host, const ProfileLocation& location, Strings* notices) {
  return parse_profile(host, read_profile(host, location, false), notices);
}

Node load_config(const HostEnv& host) {
  const std::string path = host.xdg("XDG_CONFIG_HOME") + "/cordon/config.json";
  if (!exists(path)) return {};
  const auto source = std::make_shared<const Source>(
      Source{.file = host.display(path), .origin = {Origin::Kind::config, "config.json"}, .is_config = true});
  Node config = parse_document(read_document(path, *source, false), source);
  check_document(config, config_shape());
  return config;
}

bool has_built_in_profile(const std::string& name) {
  return is_profile_name(name) && embedded_text(name);
}

bool has_own_profile(const HostEnv& host, const std::string& name) {
  return is_profile_name(name) && (embedded_text(name) || file_in(user_directory(host), name));
}

bool is_profile_name(std::string_view text) {
  constexpr std::size_t kLongest = 100;
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '+';
  };
  return !text.empty() && text.size() <= kLongest && !text.starts_with('.') && !text.starts_with('-') &&
         !stem_of(text) && std::ranges::all_of(text, plain);
}

bool is_profile_path(std::string_view text) {
  return contains(text, "/") || stem_of(text);
}

std::string user_profile_path(const HostEnv& host, const std::string& name) {
  return join_path(user_directory(host), name + ".json");
}

Strings group_names() {
  return embedded_names(kGroupFolder);
}

std::optional<Node> load_group(const std::string& name) {
  const auto text = embedded_text(std::string(kGroupFolder) + name);
  if (!text) return std::nullopt;
  Node group = load_embedded(*text, {Origin::Kind::group, name});
  check_document(group, profile_shape());
  return group;
}

}  // namespace cordon
