#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Files of settings, in the formats that tools use, as a list of values that can be read and changed.
namespace cordon {

inline constexpr std::size_t kMaxSettingsBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxFieldKeyBytes = 2048;  // which also bounds the nesting

enum class Format : std::uint8_t { dotenv, ini, npmrc, yarnrc, properties, netrc, json, yaml, toml, xml, gradle };

// By the file's name.
std::optional<Format> format_of(std::string_view path);

struct Field {
  // The names from the top down, joined by spaces. An item of a list is named by its own id or name if it has one,
  // else by its index.
  std::string key;
  std::string value;
  bool dropped = false;
};

using FieldEditor = std::function<void(Field&)>;

// The file again, in UTF-8 and without its comments, after `edit` has seen each value in turn. It takes a byte-order
// mark, UTF-16 and any line ending. Throws Error, which quotes nothing of the file.
std::string rewrite_fields(Format format, std::string_view bytes, const FieldEditor& edit);

// In the order in which rewrite_fields meets them.
std::vector<Field> read_fields(Format format, std::string_view bytes);

}  // namespace cordon
