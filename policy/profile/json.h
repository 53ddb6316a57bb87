#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "policy/profile/document.h"
#include "policy/profile/keys.h"

// Profiles and the table of keys in the forms that people and editors read.
namespace cordon {

nlohmann::ordered_json node_json(const Node& node);

// One scalar, or one item of a list.
struct ProfileRule {
  std::string key;  // dotted
  const Node* value;
};

// Points into `rules`. Leaves out `meta`.
std::vector<ProfileRule> flatten_rules(const Node& rules);

nlohmann::ordered_json json_schema(const Shape& root, const std::string& title);

}  // namespace cordon
