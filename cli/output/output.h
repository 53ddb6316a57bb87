#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "base/error.h"
#include "base/text.h"

namespace cordon {

// None of these escapes its text: pass what came from a sandbox or a file through printable() first.
void print(std::string_view text);
void print_line(std::string_view text);
void print_stderr(std::string_view text);
void print_table(const std::vector<Strings>& rows);

// These escape for themselves.
void print_json(const nlohmann::ordered_json& value);
void print_warning(std::string_view text);
void print_error(const Error& error);

// Each of these is printable.
std::string readable_time(std::string_view time);
std::string readable_duration(std::int64_t milliseconds);
// At most about `width` characters.
std::string clipped(std::string_view bytes, std::size_t width);

// A line of a banner. It does not escape.
std::string labelled_row(std::string_view label, std::string_view text);

enum class Style : std::uint8_t { bold, dim, red, green, yellow };

// Plain unless `fd` is a terminal and NO_COLOR is unset.
std::string styled(std::string_view text, Style style, int fd);

}  // namespace cordon
