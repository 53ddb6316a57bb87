#include "audit/encoding.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

// Copying and printing JSON recurse, so depth is bounded before anything is parsed.
bool is_shallow(std::string_view text) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted && c == '\\') ++i;
    if (!quoted && (c == ']' || c == '}')) --depth;
    if (!quoted && (c == '[' || c == '{') && ++depth > kDeepest) return false;
  }
  return true;
}

void append_escaped(std::string& json, std::string_view text) {
  for (const char c : text) {
    if (c == '\n') {
      json += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      append_hex(json += "\\u00", {&c, 1});
    } else {
      if (c == '"' || c == '\\') json += '\\';
      json += c;
    }
  }
}

}  // namespace

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0 || text.find_first_not_of("0123456789abcdef") != std::string_view::npos) return std::nullopt;
  const auto value = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); i += 2) bytes += static_cast<char>(value(text[i]) * 16 + value(text[i + 1]));
  return bytes;
}

void append_quoted(std::string& json, std::string_view bytes) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(bytes, is_plain)) {
    (json += '"') += bytes;
    json += '"';
  } else if (is_utf8(bytes)) {
    append_escaped(json += '"', bytes);
    json += '"';
  } else {
    append_hex(json += R"({"hex":")", bytes);
    json += "\"}";
  }
}

std::string quote_bytes(std::string_view bytes) {
  std::string quoted;
  append_quoted(quoted, bytes);
  return quoted;
}

Json bytes_to_json(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  return {{"hex", to_hex(bytes)}};
}

std::optional<std::string> bytes_from_json(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  const Json& hex = member(value, "hex");
  return hex.is_string() ? from_hex(hex.get<std::string>()) : std::nullopt;
}

Json parse_object(std::string_view text) {
  if (!is_shallow(text)) return nullptr;
  Json value = Json::parse(text, nullptr, false);
  if (!value.is_object()) return nullptr;
  return value;
}

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string text_member(const Json& object, const char* key) {
  return bytes_from_json(member(object, key)).value_or("");
}

Strings list_member(const Json& object, const char* key) {
  Strings values;
  const Json& list = member(object, key);
  if (!list.is_array()) return values;
  for (const Json& value : list) values.push_back(bytes_from_json(value).value_or(""));
  return values;
}

std::int64_t number_member(const Json& object, const char* key, std::int64_t otherwise) {
  const Json& value = member(object, key);
  return value.is_number_integer() ? value.get<std::int64_t>() : otherwise;
}

bool flag_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_boolean() && value.get<bool>();
}

std::string format_time(std::chrono::system_clock::time_point time) {
  // Calendar arithmetic, since gmtime would read the time zone's file.
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::milliseconds>(time - day));
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

}  // namespace cordon
