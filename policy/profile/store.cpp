#include "policy/profile/store.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/check.h"
#include "policy/profile/embedded.h"
#include "policy/profile/nono.h"
#include "policy/profile/store_files.h"

namespace cordon {
namespace {

constexpr std::string_view kGroupFolder = "groups/";
constexpr std::array<std::string_view, 2> kExtensions{".json", ".jsonc"};
constexpr std::array<std::string_view, 2> kPackOwners{"nolabs-ai/", "always-further/"};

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
Node parse_in(const HostEnv& host, const PinnedProfile& file, const std::string& directory, Strings* notices) {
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

std::string without_pack(std::string name) {
  for (const std::string_view owner : kPackOwners) {
    if (name.starts_with(owner) && !stem_of(name)) name = name.substr(owner.size(), name.find('@') - owner.size());
  }
  return name;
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
  return parse_in(host, file, std::string(in_pack ? parent_path(folder) : folder), notices);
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
