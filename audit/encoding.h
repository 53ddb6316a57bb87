#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "base/text.h"

namespace cordon {

// Lower case only.
std::optional<std::string> from_hex(std::string_view text);

// Bytes as JSON: a string if they are UTF-8, and {"hex":"..."} if not.
std::string quote_bytes(std::string_view bytes);
void append_quoted(std::string& json, std::string_view bytes);
nlohmann::ordered_json bytes_to_json(std::string_view bytes);
std::optional<std::string> bytes_from_json(const nlohmann::ordered_json& value);

// Null unless `text` is a JSON object of modest depth.
nlohmann::ordered_json parse_object(std::string_view text);

// A member that is missing or of another type reads as null, empty, `otherwise` or false.
const nlohmann::ordered_json& member(const nlohmann::ordered_json& object, const char* key);
std::string text_member(const nlohmann::ordered_json& object, const char* key);
Strings list_member(const nlohmann::ordered_json& object, const char* key);
std::int64_t number_member(const nlohmann::ordered_json& object, const char* key, std::int64_t otherwise = 0);
bool flag_member(const nlohmann::ordered_json& object, const char* key);

// 2026-01-31T23:59:59.999Z
std::string format_time(std::chrono::system_clock::time_point time = std::chrono::system_clock::now());

}  // namespace cordon
