#pragma once

#include <optional>
#include <string>

#include "base/host_env.h"
#include "policy/profile/document.h"

// Where nono's meaning differs from cordon's. A nono file gets nono's; any other keeps cordon's, with a notice
// wherever that gives more than nono's would.
namespace cordon {

std::string nono_directory(const HostEnv& host);

bool declares_nono_schema(const Node& document);

// The file of the profile in an installed pack, such as "acme/agent" or "acme/agent@1.2".
std::optional<std::string> installed_pack_profile(const HostEnv& host, const std::string& pack);

// Respells the variables of one checked nono file.
void translate_variables(Node& profile, const HostEnv& host);

// Readies `later` for merge_into(base, later).
void reconcile(Node& base, Node& later, Strings& notices);

// Where `file`, one of nono's, is among the merged rules: hides what nono's own default would, and says where cordon's
// gives more. With `has_other_profile`, the workspace's access is that one's choice.
void add_nono_defaults(Node& rules, const std::shared_ptr<const Source>& file, bool has_other_profile,
                       Strings& notices);

// After every profile is merged. True if a nono file's hosts have replaced those of a built-in agent.
bool settle_network(Node& rules, Strings& notices);

// Keeps interpreters' variables from passing from a caller to a tool.
void withhold_interpreter_variables(Node& rules, Strings& notices);

}  // namespace cordon
