#include <sstream>

// Debian has no static library.
#define TOML_HEADER_ONLY 1
#define TOML_MAX_NESTED_VALUES 64
// One of its assertions fails on a malformed table name, which it goes on to refuse. NDEBUG would have clang assume it.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>

#include "base/text.h"
#include "policy/formats/dialects.h"

namespace cordon {
namespace {

// The library builds and frees a table for each part of a dotted name, by recursion.
constexpr std::ptrdiff_t kMostDotsInLine = 1000;

// False if the value is dropped.
bool rewrite_node(toml::node& node, const std::string& key, const FieldEditor& edit) {
  if (toml::table* table = node.as_table()) {
    const bool was_empty = table->empty();
    for (auto at = table->begin(); at != table->end();)
      at = rewrite_node(at->second, child_key(key, at->first.str()), edit) ? std::next(at) : table->erase(at);
    return was_empty || !table->empty();
  }
  if (toml::array* array = node.as_array()) {
    std::size_t index = 0;
    for (auto at = array->begin(); at != array->end(); ++index) {
      const std::string name = toml::node_view(*at)["name"].value_or(std::to_string(index));
      at = rewrite_node(*at, child_key(key, name), edit) ? at + 1 : array->erase(at);
    }
    return true;
  }
  if (!node.is_string() && !node.is_integer()) return true;
  const std::string before = node.is_string() ? node.as_string()->get() : std::to_string(node.as_integer()->get());
  Field field{key, before};
  edit(field);
  if (node.is_string()) node.as_string()->get() = field.value;
  if (node.is_integer() && field.value != before) node.as_integer()->get() = 0;
  return !field.dropped;
}

}  // namespace

std::string rewrite_toml(std::string_view text, const FieldEditor& edit) {
  std::size_t line = 1;
  std::ptrdiff_t dots = 0;
  for (const char c : text) {
    line += c == '\n' ? 1 : 0;
    dots = c == '\n' ? 0 : dots + (c == '.' ? 1 : 0);
    if (dots > kMostDotsInLine) refuse_syntax("TOML", line);
  }
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    refuse_syntax("TOML", error.source().begin.line);
  }
  rewrite_node(document, "", edit);
  std::ostringstream out;
  out << toml::toml_formatter(document, toml::format_flags::allow_unicode_strings) << '\n';
  return out.str();
}

}  // namespace cordon
