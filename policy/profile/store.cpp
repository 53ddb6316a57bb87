#include "policy/profile/store.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/check.h"
#include "policy/profile/embedded.h"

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

std::string nono_directory(const HostEnv& host) {
  return host.xdg("XDG_CONFIG_HOME") + "/nono/profiles";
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

Node load_file(const std::string& path, Source source) {
  const auto shared = std::make_shared<const Source>(std::move(source));
  const std::string prefix = shared->is_config ? "config-" : "profile-";
  // A pipe is welcome, as in --profile <(...).
  const Fd file = open_path(path, O_RDONLY | O_NOCTTY);
  const auto text = file ? read_all(file.get(), kMaxDocumentBytes) : std::nullopt;
  if (text) return parse_document(*text, shared);
  if (errno == EFBIG) throw Error(prefix + "too-large", shared->file + " is larger than 1 MiB", "use a smaller file");
  throw_errno(prefix + (errno == ENOENT ? "not-found" : "unreadable"), "read " + shared->file,
              "check the path and its permissions");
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

class Resolver {
 public:
  Resolver(const HostEnv& host, const ProfileRequest& request) : host_(host), request_(request) {}

  ResolvedProfile resolve() {
    result_.rules.kind = Node::Kind::object;
    if (request_.with_config) add_config();
    result_.location = locate(request_.profile, nullptr, nullptr);
    add({.name = "default", .place = "built-in"});
    if (const auto path = file_in(user_directory(host_), "default")) add(outside_workspace({"default", "user", *path}));
    add(result_.location);
    add_groups();
    return std::move(result_);
  }

 private:
  void add_config() {
    const std::string path = host_.xdg("XDG_CONFIG_HOME") + "/cordon/config.json";
    if (!exists(path)) return;
    Node config = load_file(
        path, {.file = host_.display(path), .origin = {Origin::Kind::config, "config.json"}, .is_config = true});
    check_document(config, config_shape());
    result_.files.push_back(path);
    merge_into(result_.rules, std::move(config));
  }

  std::vector<ProfileLocation> candidates(const std::string& name, const ProfileLocation* from) const {
    std::vector<ProfileLocation> found;
    if (!is_profile_name(name)) return found;
    if (const auto path = file_in(user_directory(host_), name)) found.push_back({name, "user", *path});
    if (embedded_text(name)) found.push_back({name, "built-in", ""});
    if (name == "claude-code") found.push_back({"claude", "built-in", ""});
    if (from != nullptr && from->place == "built-in") {
      std::erase_if(found, [](const ProfileLocation& location) { return !location.path.empty(); });
      return found;
    }
    if (from == nullptr && !found.empty()) return found;
    if (const auto path = file_in(nono_directory(host_), name)) found.push_back({name, "nono", *path});
    // Last, so that a file planted beside a profile can shadow nothing.
    if (from != nullptr && from->place == "file") {
      if (const auto path = file_in(std::string(parent_path(from->path)), name)) found.push_back({name, "file", *path});
    }
    return found;
  }

  ProfileLocation locate(const std::string& text, const ProfileLocation* from, const Node* mention) const {
    const std::string name = without_pack(text);
    if (is_profile_path(name)) {
      const std::string base = from == nullptr ? host_.cwd : std::string(parent_path(canonical_path(from->path)));
      return {name, "file", name.starts_with("~/") ? host_.home + name.substr(1) : join_path(base, name)};
    }
    // A profile that extends its own name means the one that it shadows.
    const std::vector<ProfileLocation> found = candidates(name, from);
    for (const ProfileLocation& location : found) {
      if (from == nullptr || identity(location) != identity(*from)) return outside_workspace(location);
    }
    if (!found.empty()) return found.front();
    Strings known;
    for (const ProfileLocation& location : list_profiles(host_)) known.push_back(location.name);
    const auto near = nearest(name, known);
    const std::string cause = fmt::format("there is no profile named \"{}\"", text);
    const std::string remedy = near ? fmt::format("did you mean \"{}\"?", *near)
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

  void add(const ProfileLocation& location) {
    const std::string id = identity(location);
    if (holds(seen_, id)) return;
    seen_.push_back(id);
    open_.push_back(id);
    Node profile = load_profile_alone(host_, location, &result_.notices);
    if (!location.path.empty()) result_.files.push_back(location.path);
    const Node& extends = profile["extends"];
    for (const Node& base : extends.kind == Node::Kind::text ? std::span(&extends, 1) : std::span(extends.items)) {
      if (base.text != "default") add_base(locate(base.text, &location, &base), base);
    }
    open_.pop_back();
    std::erase_if(profile.items, [](const Node& member) { return member.key == "extends" || member.key == "$schema"; });
    std::erase_if(result_.rules.items, [](const Node& member) { return member.key == "meta"; });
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
};

void list_files(const std::string& directory, const std::string& place, std::vector<ProfileLocation>& found) {
  Strings files = list_directory(directory);
  std::ranges::sort(files);
  for (const std::string& file : files) {
    const auto stem = stem_of(file);
    if (stem && is_profile_name(*stem)) found.push_back({std::string(*stem), place, join_path(directory, file)});
  }
}

}  // namespace

ResolvedProfile resolve_profile(const HostEnv& host, const ProfileRequest& request) {
  return Resolver(host, request).resolve();
}

std::vector<ProfileLocation> list_profiles(const HostEnv& host) {
  std::vector<ProfileLocation> found;
  list_files(user_directory(host), "user", found);
  for (const std::string& name : embedded_names("")) found.push_back({name, "built-in", ""});
  list_files(nono_directory(host), "nono", found);
  return found;
}

Node load_profile_alone(const HostEnv& host, const ProfileLocation& location, Strings* notices) {
  const Origin origin{Origin::Kind::profile, location.name};
  const std::string shown = is_profile_path(location.name) ? location.name : host.display(location.path);
  Node profile = location.path.empty() ? load_embedded(embedded_text(location.name).value_or(""), origin)
                                       : load_file(location.path, {.file = shown, .origin = origin});
  if (const Strings ignored = check_document(profile, profile_shape()); !ignored.empty() && notices != nullptr) {
    notices->push_back(fmt::format("{}: not implemented, so ignored: {}", origin.text(), join(ignored, ", ")));
  }
  if (!location.path.empty()) replace_pack_dir(profile, std::string(parent_path(canonical_path(location.path))));
  return profile;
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
