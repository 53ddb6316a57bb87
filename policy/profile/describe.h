#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "policy/profile/document.h"

// A profile's rules in plain words, for someone who must decide whether to trust them.
namespace cordon {

enum class Direction : std::uint8_t { widens, narrows, neither };

struct Effect {
  Direction direction = Direction::widens;
  std::string text;  // completes "It ..."; not yet escaped

  auto operator<=>(const Effect&) const = default;
};

// Sorted. No rule is left out: one for which there are no words is shown as written, among those that widen.
std::vector<Effect> describe_rules(const Node& rules);

}  // namespace cordon
