#include "policy/profile/project.h"

#include <unistd.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "base/wildcard.h"
#include "policy/profile/edit.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLargestTrustFile = std::size_t{64} << 20;

// No sandbox can read or write the state directory.
std::string trust_directory(const HostEnv& host) {
  return host.state_dir() + "/trust";
}

std::string trust_name(std::string_view directory) {
  return sha256_hex(directory) + ".json";
}

// It may be all that hides a path, so a damaged one stops the run.
ProjectPolicy read_trust(const std::string& path) {
  const std::string text = read_file(path, kLargestTrustFile);
  try {
    const Json saved = Json::parse(text);
    ProjectPolicy project{.directory = saved.at("directory"), .trusted_at = saved.at("trusted_at")};
    for (const Json& entry : saved.at("profiles")) {
      project.profiles.push_back({{entry.at("name"), entry.at("place"), entry.at("path"), entry.at("nono")},
                                  from_base64(entry.at("content").get<std::string>()).value_or("")});
    }
    if (saved.at("version") == 1 && saved.at("digest") == project.digest()) return project;
  } catch (const Json::exception& error) {
    throw Error("trust-damaged", path + " is damaged: " + error.what(),
                "run `cordon trust --revoke`, then `cordon trust`");
  }
  throw Error("trust-damaged", path + " is damaged, or from a later cordon",
              "run `cordon trust --revoke`, then `cordon trust`");
}

// Empty for a path that does not start in the project.
std::optional<std::string> relative_part(const std::string& text) {
  for (const std::string_view start : {"$WORKDIR/", "${WORKDIR}/"}) {
    if (text.starts_with(start)) return text.substr(start.size());
  }
  // $$ is a plain $, and no variable.
  return text.find_first_of("/~$") == 0 && !text.starts_with("$$") ? std::nullopt : std::optional(text);
}

bool leaves_by_link(const std::string& top, const std::string& relative) {
  const CanonicalPath traced = trace_path(join_path(top, relative));
  return !is_within(traced.path, top) &&
         std::ranges::any_of(traced.links, [&](const std::string& link) { return is_within(link, top); });
}

}  // namespace

std::string ProjectPolicy::digest() const {
  Sha256 sum;
  for (const auto& [location, text] : profiles) {
    sum.add(location.path.empty() ? "built-in " + location.name : sha256_hex(text))
        .add(location.nono ? " nono\n" : "\n");
  }
  return hex_of(sum.finish());
}

std::optional<std::string> ProjectPolicy::changed_file() const {
  if (profiles.empty() || try_read_file(file(), kMaxDocumentBytes) != profiles.back().text) return file();
  for (const auto& [location, text] : profiles) {
    if (!location.path.empty() && try_read_file(location.path, kMaxDocumentBytes) != text) return location.path;
  }
  return std::nullopt;
}

std::string project_top(const HostEnv& host, const std::string& workspace) {
  for (std::string_view above = workspace; !is_within(host.home, above); above = parent_path(above)) {
    if (exists(join_path(above, ".git"))) return std::string(above);
  }
  return workspace;
}

void anchor_paths(Node& profile, const std::string& top, const std::string& workspace, Strings& notices) {
  // By .. and not by name, so that the paths move along into a run's worktree.
  std::string up;
  for (std::string_view at = workspace; at.size() > top.size(); at = parent_path(at)) up += "../";
  const auto anchor = [&](Node& list, bool restricts) {
    // Only among sockets is @NAME no path.
    const auto is_abstract = [&](const Node& path) {
      return (list.key == "unix_socket" || list.key == "unix_socket_bind") && path.text.starts_with('@');
    };
    std::erase_if(list.items, [&](const Node& path) {
      const auto relative = relative_part(path.text);
      if (restricts || !relative || is_abstract(path) || !leaves_by_link(top, *relative)) return false;
      notices.push_back(notice_at(path, path.text + " is passed over: it leaves the project by a symlink"));
      return true;
    });
    for (Node& path : list.items) {
      const auto relative = relative_part(path.text);
      if (up.empty() || !relative || *relative != path.text || is_abstract(path)) continue;
      path.text = up + (restricts && has_wildcard(*relative) && !contains(*relative, "/") ? "**/" : "") + *relative;
    }
  };
  for (Node& list : items_at(profile, {"filesystem"})) {
    if (list.key != "read_above") anchor(list, list.key == "deny" || list.key == "protect" || list.key == "mask");
  }
}

std::optional<ProjectPolicy> trusted_project(const HostEnv& host, const std::string& workspace) {
  const std::string directory = trust_directory(host);
  if (!exists(directory)) return std::nullopt;
  for (std::string_view above = workspace; above.size() > 1; above = parent_path(above)) {
    const std::string path = join_path(directory, trust_name(above));
    // A sandbox may learn that the file is there, but cannot open it. The outer run has applied it.
    if (!exists(path) || (!host.get("CORDON_SANDBOX").empty() && !open_path(path, O_RDONLY | O_NONBLOCK))) continue;
    return read_trust(path);
  }
  return std::nullopt;
}

std::vector<ProjectPolicy> trusted_projects(const HostEnv& host) {
  std::vector<ProjectPolicy> projects;
  for (const std::string& name : list_directory(trust_directory(host))) {
    if (name.ends_with(".json")) projects.push_back(read_trust(join_path(trust_directory(host), name)));
  }
  std::ranges::sort(projects, {}, &ProjectPolicy::directory);
  return projects;
}

void save_trust(const HostEnv& host, const ProjectPolicy& project) {
  Json profiles = Json::array();
  for (const auto& [location, text] : project.profiles) {
    if (!is_utf8(location.path) || !is_utf8(project.directory))
      throw Error("trust-not-saved", "only a project whose path is UTF-8 can be trusted", "rename its directory");
    profiles.push_back({{"name", location.name},
                        {"place", location.place},
                        {"path", location.path},
                        {"nono", location.nono},
                        {"content", to_base64(text)}});
  }
  const Json saved{{"version", 1},
                   {"directory", project.directory},
                   {"digest", project.digest()},
                   {"trusted_at", project.trusted_at},
                   {"profiles", profiles}};
  const std::string path = join_path(trust_directory(host), trust_name(project.directory));
  make_directories(trust_directory(host));
  replace_file(path, saved.dump(2) + "\n");
  ::fsync(open_path(path, O_RDONLY).get());
}

bool revoke_trust(const HostEnv& host, const std::string& directory) {
  const std::string path = join_path(trust_directory(host), trust_name(directory));
  if (::unlink(path.c_str()) == 0) return true;
  if (errno != ENOENT) throw_errno("trust-not-saved", "remove " + path);
  return false;
}

}  // namespace cordon
