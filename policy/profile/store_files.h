#pragma once

#include <optional>
#include <string>

#include "policy/profile/store.h"

// Where single profiles lie, and how one is read.
namespace cordon {

std::string user_directory(const HostEnv& host);
std::string nono_profiles(const HostEnv& host);
// NAME.json or NAME.jsonc.
std::optional<std::string> file_in(const std::string& directory, const std::string& name);

// The built-in that stands in for one of nono's packs, or `name` itself.
std::string without_pack(std::string name);

// These throw Error.
PinnedProfile read_profile(const HostEnv& host, ProfileLocation location, bool may_be_pipe);
Node parse_profile(const HostEnv& host, const PinnedProfile& file, Strings* notices);

}  // namespace cordon
