#include "proxy/credentials/token_message.h"

#include <algorithm>
#include <cctype>

#include <nlohmann/json.hpp>

#include "policy/rules/host.h"

namespace cordon::proxy {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kDeepest = 32;
constexpr std::size_t kMostKeys = 4096;  // an ordered object finds a key by searching

Json parse_json(std::string_view text) {
  std::size_t keys = 0;
  bool within_limits = true;
  const Json::parser_callback_t check = [&](int depth, Json::parse_event_t event, Json&) {
    if (event == Json::parse_event_t::key) ++keys;
    return within_limits = within_limits && depth <= kDeepest && keys <= kMostKeys;
  };
  Json value = Json::parse(text, check, false);
  return within_limits ? value : Json();
}

Json parse_form(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  Json fields = Json::object();
  for (const std::string& pair : split(spaced, '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    const auto name = percent_decode(pair.substr(0, equals));
    const auto value = percent_decode(pair.substr(std::min(equals + 1, pair.size())));
    if (!name || !value || fields.size() >= kMostKeys || fields.contains(*name)) return {};
    fields[*name] = *value;
  }
  return fields;
}

Json* find(Json& root, std::string_view path) {
  Json* node = &root;
  for (const std::string& name : split(path, '.')) {
    if (!node->is_object() || !node->contains(name)) return nullptr;
    node = &(*node)[name];
  }
  return node == &root ? nullptr : node;
}

}  // namespace

std::optional<TokenMessage> TokenMessage::parse(std::string_view text, std::string_view content_type) {
  if (text.size() > kLargestTokenMessage) return std::nullopt;
  TokenMessage message;
  message.is_form_ = to_lower(trim(content_type)).starts_with(kFormType);
  message.fields_ = std::make_shared<Json>(message.is_form_ ? parse_form(text) : parse_json(text));
  return message.fields_->is_object() ? std::optional(message) : std::nullopt;
}

std::string TokenMessage::get(std::string_view path) const {
  const Json* node = find(*fields_, path);
  if (node != nullptr && node->is_number_unsigned()) return node->dump();
  return node != nullptr && node->is_string() ? node->get<std::string>() : "";
}

void TokenMessage::set(std::string_view path, const std::string& value) {
  Json* node = fields_.get();
  for (const std::string& name : split(path, '.')) {
    if (!node->is_object()) *node = Json::object();
    node = &(*node)[name];
  }
  if (node != fields_.get()) *node = value;
}

void TokenMessage::clear(std::string_view path) {
  if (Json* node = find(*fields_, path)) *node = nullptr;
}

std::string TokenMessage::text() const {
  if (!is_form_) return fields_->dump(-1, ' ', false, Json::error_handler_t::replace);
  Strings pairs;
  for (const auto& field : fields_->items()) {
    if (field.value().is_string())
      pairs.push_back(percent_encode(field.key()) + "=" + percent_encode(field.value().get<std::string>()));
  }
  return join(pairs, "&");
}

bool is_graphql_query(const TokenMessage& request) {
  std::string names = request.get("query");
  // With a stored query's id, the server may run that one instead.
  const bool stored = contains(request.text(), "\"extensions\":") || !request.get("id").empty() ||
                      !request.get("documentId").empty() || !request.get("doc_id").empty();
  std::ranges::replace_if(names, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
  const Strings words = split(names, ' ');
  return !stored && !words.empty() && std::ranges::count(words, "mutation") == 0 &&
         std::ranges::count(words, "subscription") == 0;
}

}  // namespace cordon::proxy
