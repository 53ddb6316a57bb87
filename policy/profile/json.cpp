#include "policy/profile/json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Type = Shape::Type;

void flatten(const Node& node, const std::string& key, std::vector<ProfileRule>& rules) {
  if (node.kind == Node::Kind::object && !node.items.empty()) {
    for (const Node& member : node.items) flatten(member, key + "." + member.key, rules);
  } else if (node.kind == Node::Kind::list && node.merge == Merge::combine) {
    for (const Node& item : node.items) rules.push_back({key, &item});
    // The one list that restricts by being empty.
    if (node.items.empty() && node.key == "allow_vars") rules.push_back({key, &node});
  } else if (!node.items.empty() || node.kind == Node::Kind::text || !node.text.empty()) {
    rules.push_back({key, &node});
  }
}

std::string describe(const Key& key) {
  const std::string help(key.help.substr(key.help.starts_with('.') ? 1 : 0));
  if (key.support == Support::alias) return "Another spelling of " + help;
  if (key.support == Support::ignored) return help + " (not implemented; ignored with a notice)";
  return key.support == Support::refused ? help + " (not implemented; refused)" : help;
}

Json shape_schema(const Shape& shape, const Shape& root);

Json object_schema(const Shape& shape, const Shape& root) {
  Json schema{{"type", {"object", "null"}}, {"additionalProperties", false}};
  for (const Key& key : shape.keys) {
    Json property = shape_schema(*key.shape, root);
    property["description"] = describe(key);
    schema["properties"][std::string(key.name)] = std::move(property);
    if (key.support == Support::required) schema["required"].push_back(key.name);
  }
  return schema;
}

// Null means unset, so every shape admits it.
Json shape_schema(const Shape& shape, const Shape& root) {
  if (&shape == &root) return {{"$ref", "#"}};
  Json schema = Json::object();
  const auto typed = [&](const char* name) { schema["type"] = Json::array({name, "null"}); };
  const auto bounded = [&](const char* least, const char* most) {
    schema[least] = shape.least;
    if (shape.most != UINT64_MAX) schema[most] = shape.most;
  };
  switch (shape.type) {
    case Type::anything:
      break;
    case Type::boolean:
      typed("boolean");
      break;
    case Type::integer:
      typed("integer");
      bounded("minimum", "maximum");
      break;
    case Type::text:
    case Type::word:
    case Type::word_or_number:
      typed("string");
      if (shape.type == Type::word_or_number) schema["type"].push_back("number");
      if (shape.type != Type::text) schema["minLength"] = 1;
      if (!shape.choices.empty()) (schema["enum"] = split(shape.choices, ' ')).push_back(nullptr);
      break;
    case Type::list:
      typed("array");
      bounded("minItems", "maxItems");
      schema["items"] = shape_schema(*shape.inner[0], root);
      break;
    case Type::map:
      typed("object");
      schema["additionalProperties"] = shape_schema(*shape.inner[0], root);
      break;
    case Type::one_of:
      for (const Shape* option : shape.inner) schema["anyOf"].push_back(shape_schema(*option, root));
      break;
    case Type::object:
    case Type::conditional:
      return object_schema(shape, root);
  }
  return schema;
}

}  // namespace

Json node_json(const Node& node) {
  if (!node) return nullptr;
  if (node.kind == Node::Kind::text) return node.text;
  if (node.kind == Node::Kind::boolean || node.kind == Node::Kind::number) return Json::parse(node.text);
  Json value = node.kind == Node::Kind::list ? Json::array() : Json::object();
  for (const Node& item : node.items) {
    if (node.kind == Node::Kind::list) {
      value.push_back(node_json(item));
    } else {
      value[item.key] = node_json(item);
    }
  }
  // With its keys sorted, so that equal values print alike.
  return nlohmann::json(value);
}

std::vector<ProfileRule> flatten_rules(const Node& rules) {
  std::vector<ProfileRule> flat;
  for (const Node& member : rules.items) {
    if (member.key != "meta") flatten(member, member.key, flat);
  }
  return flat;
}

Json json_schema(const Shape& root, const std::string& title) {
  Json schema{{"$schema", "https://json-schema.org/draft/2020-12/schema"}, {"title", title}};
  schema.update(object_schema(root, root));
  return schema;
}

}  // namespace cordon
