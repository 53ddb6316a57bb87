#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "policy/profile/document.h"

// Changing a checked document in place.
namespace cordon {

using KeyPath = std::initializer_list<std::string_view>;

// Null, or empty, if there is no such member.
Node* find_member(Node& object, KeyPath path);
std::span<Node> items_at(Node& object, KeyPath path);

void remove_member(Node& object, std::string_view key);
// Merges `member` into the one of its key.
void add_to_member(Node& object, Node member);
// At any depth.
void for_each_member(Node& node, std::string_view key, const std::function<void(Node&)>& visit);

// "FILE:LINE: text"
std::string notice_at(const Node& node, std::string_view text);

// Spells `text` so that expand_variables gives it back.
std::string without_variables(std::string_view text);

}  // namespace cordon
