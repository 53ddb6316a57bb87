#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

using Strings = std::vector<std::string>;

// Empty pieces are dropped.
Strings split(std::string_view text, char separator);
std::string join(const Strings& pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
std::string to_hex(std::string_view bytes);
void append_hex(std::string& text, std::string_view bytes);
bool contains(std::string_view text, std::string_view piece);

// The whole of `text` as an unsigned number.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 10);

// Length of the well-formed UTF-8 character that starts `text`, or 0.
std::size_t utf8_length(std::string_view text);
bool is_utf8(std::string_view text);

// Safe for a terminal: control characters, direction overrides and bytes that are not UTF-8 become \xNN.
std::string printable(std::string_view bytes);

// One word for a shell, quoted only if it has to be. The result is printable.
std::string shell_word(std::string_view bytes);
std::string shell_line(const Strings& argv);

// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view word, const Strings& candidates);

// "1 file", "2 files".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace cordon
