#include "policy/profile/edit.h"

#include <algorithm>

#include <fmt/format.h>

namespace cordon {

Node* find_member(Node& object, KeyPath path) {
  Node* node = &object;
  for (const std::string_view key : path) {
    const auto found = std::ranges::find(node->items, key, &Node::key);
    if (found == node->items.end()) return nullptr;
    node = &*found;
  }
  return node;
}

std::span<Node> items_at(Node& object, KeyPath path) {
  Node* node = find_member(object, path);
  return node == nullptr ? std::span<Node>() : std::span(node->items);
}

void remove_member(Node& object, std::string_view key) {
  std::erase_if(object.items, [&](const Node& member) { return member.key == key; });
}

void add_to_member(Node& object, Node member) {
  Node outer{.kind = Node::Kind::object, .key = object.key, .source = member.source};
  outer.items.push_back(std::move(member));
  merge_into(object, std::move(outer));
}

void for_each_member(Node& node, std::string_view key, const std::function<void(Node&)>& visit) {
  for (Node& item : node.items) {
    if (item.key == key) visit(item);
    for_each_member(item, key, visit);
  }
}

std::string notice_at(const Node& node, std::string_view text) {
  return fmt::format("{}:{}: {}", node.source->file, node.line, text);
}

std::string without_variables(std::string_view text) {
  std::string spelled;
  for (const char c : text) spelled.append(c == '$' ? 2 : 1, c);
  return spelled;
}

}  // namespace cordon
