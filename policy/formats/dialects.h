#pragma once

#include "policy/formats/fields.h"

// What rewrite_fields is made of. Each `text` is UTF-8 with line feeds.
namespace cordon {

std::string rewrite_lines(Format format, std::string_view text, const FieldEditor& edit);
std::string rewrite_netrc(std::string_view text, const FieldEditor& edit);
std::string rewrite_gradle(std::string_view text, const FieldEditor& edit);
std::string rewrite_toml(std::string_view text, const FieldEditor& edit);
std::string rewrite_yaml(std::string_view text, const FieldEditor& edit);
std::string rewrite_xml(std::string_view text, const FieldEditor& edit);

// Throws Error past kMaxFieldKeyBytes.
std::string child_key(const std::string& parent, std::string_view name);

[[noreturn]] void refuse_syntax(std::string_view format, std::size_t line);

}  // namespace cordon
