#include "policy/formats/fields.h"

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/formats/dialects.h"
#include "policy/profile/document.h"

namespace cordon {
namespace {

// The first match decides.
constexpr auto kFormatsByName = std::to_array<std::pair<const char*, Format>>({
    {"*.json", Format::json},
    {"*.jsonc", Format::json},
    {"*.yaml", Format::yaml},
    {"*.yml", Format::yaml},
    {"*.toml", Format::toml},
    {"*.ini", Format::ini},
    {"*.cfg", Format::ini},
    {".pypirc", Format::ini},
    {"pip.conf", Format::ini},
    {".npmrc", Format::npmrc},
    {"*.properties", Format::properties},
    {"*.env", Format::dotenv},
    {".env[._-]*", Format::dotenv},
    {".flaskenv", Format::dotenv},
    {".dev.vars", Format::dotenv},
});

[[noreturn]] void refuse(const std::string& cause) {
  throw Error("unreadable-settings", cause, "");
}

std::string with_line_feeds(std::string text) {
  if (contains(text, "\n")) std::erase(text, '\r');
  std::ranges::replace(text, '\r', '\n');
  while (text.ends_with('\x1a')) text.pop_back();
  return text;
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Empty if the value is dropped.
std::string json_text(const Node& node, const std::string& key, const std::string& indent, const FieldEditor& edit) {
  if (!node) return "null";
  const bool is_object = node.kind == Node::Kind::object;
  if (!is_object && node.kind != Node::Kind::list) {
    Field field{key, node.text};
    edit(field);
    if (field.dropped) return "";
    if (node.kind == Node::Kind::text) return json_string(field.value);
    return field.value == node.text ? node.text : "0";
  }
  Strings members;
  const std::string deeper = indent + "  ";
  for (const Node& item : node.items) {
    const std::string name = is_object ? item.key : std::to_string(&item - node.items.data());
    const std::string text = json_text(item, child_key(key, name), deeper, edit);
    if (!text.empty())
      members.push_back(fmt::format("\n{}{}{}", deeper, is_object ? json_string(name) + ": " : "", text));
  }
  const std::string inside = members.empty() ? "" : join(members, ",") + "\n" + indent;
  return is_object ? "{" + inside + "}" : "[" + inside + "]";
}

std::string rewrite_json(std::string_view text, const FieldEditor& edit) {
  if (trim(text).empty()) return "";
  Node document;
  try {
    document = parse_document(text, std::make_shared<const Source>());
  } catch (const Error& error) {
    const Strings parts = split(error.what(), ':');
    refuse_syntax("JSON", parts.empty() ? 1 : parse_unsigned(parts[0]).value_or(1));
  }
  return json_text(document, "", "", edit) + "\n";
}

}  // namespace

std::string child_key(const std::string& parent, std::string_view name) {
  if (parent.size() + name.size() >= kMaxFieldKeyBytes) refuse("its names are too long, or nested too deeply");
  return parent.empty() ? std::string(name) : fmt::format("{} {}", parent, name);
}

void refuse_syntax(std::string_view format, std::size_t line) {
  refuse(fmt::format("line {} cannot be read as {}", line, format));
}

std::optional<Format> format_of(std::string_view path) {
  const std::string name = to_lower(base_name(path));
  const auto found = std::ranges::find_if(kFormatsByName, [&](auto& row) { return wildcard_match(row.first, name); });
  return found == kFormatsByName.end() ? std::nullopt : std::optional(found->second);
}

std::string rewrite_fields(Format format, std::string_view bytes, const FieldEditor& edit) {
  if (bytes.size() > kMaxSettingsBytes) refuse("it is larger than 1 MiB");
  const std::string text = with_line_feeds(decode_text(bytes));
  if (text.find('\0') != std::string::npos) refuse("it is not text");
  switch (format) {
    case Format::json:
      return rewrite_json(text, edit);
    case Format::yaml:
      return rewrite_yaml(text, edit);
    case Format::toml:
      return rewrite_toml(text, edit);
    case Format::xml:
      return rewrite_xml(text, edit);
    case Format::netrc:
      return rewrite_netrc(text, edit);
    case Format::gradle:
      return rewrite_gradle(text, edit);
    default:
      return rewrite_lines(format, text, edit);
  }
}

std::vector<Field> read_fields(Format format, std::string_view bytes) {
  std::vector<Field> fields;
  rewrite_fields(format, bytes, [&](Field& field) { fields.push_back(field); });
  return fields;
}

}  // namespace cordon
