#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// The judge of held_rules.h for an agent's JSON settings: only the model and the looks may change.
std::optional<std::string> object_to_agent_settings(std::string_view before, std::string_view after);

}  // namespace cordon
