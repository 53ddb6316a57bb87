#pragma once

#include <string>

namespace cordon {

// The text of a first .cordon.json, from the names of the files in a project. It opens none of them.
std::string first_policy(const std::string& top);

}  // namespace cordon
