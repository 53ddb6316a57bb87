#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "policy/build/managed.h"
#include "policy/profile/settings.h"

// A policy as a flat list of rights: what is held to the ceiling, and what the record keeps for `verify --require`.
// A new kind of right gets a line in rights.cpp.
namespace cordon {

struct RunRights {
  Account account;
  std::vector<SandboxRights> sandboxes;  // the session's, then its tools'
  std::vector<Sourced> policy_files;  // the digest of each managed file and of the project's, with its path as origin
  bool exported = false;              // the record goes to a collector
  Strings handed_files;               // canonical; the supervisor reads each, and puts its content into a variable
  std::string worktrees;              // where cordon keeps the copies of a project
};

// With no sandbox yet.
RunRights rights_frame(const Settings& settings, const HostEnv& host, const std::string& workspace);

// For a container, all but its mounts and its network.
std::vector<SandboxRights> rights_of(const Policy& policy, const Settings& settings, const RunRights& frame);
void add_network_rights(const NetworkPolicy& network, SandboxRights& rights);
void add_kept_rule(const Restriction& rule, SandboxRights& rights);
// Writing to a run's own copy of the project counts as scratch: the project's place was judged.
Right file_right(const std::string& path, bool writes, const Origin& origin, const RunRights& frame);

nlohmann::ordered_json rights_json(const RunRights& rights);
// Throws Error for a right that this cordon does not know.
RunRights rights_from_json(const nlohmann::ordered_json& recorded);

}  // namespace cordon
