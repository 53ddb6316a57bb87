#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "policy/rules/rule.h"

namespace cordon {

// How much a refusal should worry the user. Gravest first.
enum class Gravity : std::uint8_t { secret, fenced, ordinary };

Gravity gravity_of(Rule rule);
// For a rule's name in the record.
Gravity gravity_of(std::string_view name);

// Gravest first. A few of each kind come before the rest of any, so that no flood pushes another kind off a short list.
// `describe` gives an item's gravity and its kind.
template <typename Item>
void sort_by_gravity(std::vector<Item>& items, const auto& describe) {
  constexpr std::size_t kFirstOfKind = 3;
  std::map<std::string, std::size_t> seen;
  std::vector<std::tuple<bool, Gravity, std::size_t>> order;
  for (const Item& item : items) {
    const std::pair<Gravity, std::string> facts = describe(item);
    order.emplace_back(++seen[facts.second] > kFirstOfKind, facts.first, order.size());
  }
  std::ranges::sort(order);
  std::vector<Item> sorted;
  sorted.reserve(items.size());
  for (const auto& place : order) sorted.push_back(std::move(items[std::get<2>(place)]));
  items = std::move(sorted);
}

}  // namespace cordon
