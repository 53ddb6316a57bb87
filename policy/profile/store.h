#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/profile/document.h"

// Finds profiles, and merges one with all that it rests on.
namespace cordon {

struct ProfileLocation {
  std::string name;
  std::string place;  // "user", "built-in", "nono" or "file"
  std::string path;   // empty for a built-in
  bool nono = false;  // read with nono's meanings, whatever the file declares

  bool operator==(const ProfileLocation&) const = default;
};

// One profile as it was when a project was trusted.
struct PinnedProfile {
  ProfileLocation location;  // with a canonical path
  std::string text;          // empty for a built-in
};

struct ProjectPolicy;

struct ProfileRequest {
  std::string profile;  // a name, a pack, or a path: something with a slash or ending in .json
  bool with_config = false;
  std::optional<std::string> workspace;    // canonical; no name may lead into it
  Strings earlier;                         // merged before `profile`
  bool named = true;                       // else the command's name picked `profile`, or nothing did
  const ProjectPolicy* project = nullptr;  // merged after a picked profile, and before the named ones
};

struct ResolvedProfile {
  Node rules;  // checked and merged, groups included
  ProfileLocation location;
  Strings chain;   // the profiles merged, first to last
  Strings groups;  // those in force
  Strings files;   // every file that was read
  Strings notices;
  std::vector<Sourced> network_profiles;  // in force besides the one in `rules`
  bool hosts_are_whole = false;
};

// Throws Error.
ResolvedProfile resolve_profile(const HostEnv& host, const ProfileRequest& request);

// Reads a project's file and all that it extends. Throws Error.
ProjectPolicy pin_project(const HostEnv& host, const std::string& directory);
// What a project's profiles say by themselves, without `default` or the rules of groups. Throws Error.
ResolvedProfile resolve_project_alone(const HostEnv& host, const ProjectPolicy& project);

// In the order in which a name is looked up, so an earlier one shadows a later one of its name.
std::vector<ProfileLocation> list_profiles(const HostEnv& host);

// One file, checked, without what it extends. Throws Error.
Node load_profile_alone(const HostEnv& host, const ProfileLocation& location, Strings* notices = nullptr);

// config.json, checked; a null node if there is none. Throws Error.
Node load_config(const HostEnv& host);

bool has_built_in_profile(const std::string& name);
// Whether a command of this name picks a profile. nono's directory has no say in that.
bool has_own_profile(const HostEnv& host, const std::string& name);

bool is_profile_name(std::string_view text);
bool is_profile_path(std::string_view text);
std::string user_profile_path(const HostEnv& host, const std::string& name);

Strings group_names();
// Empty if there is no such group.
std::optional<Node> load_group(const std::string& name);

}  // namespace cordon
