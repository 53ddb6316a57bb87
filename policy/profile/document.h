#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "policy/rules/origin.h"

// A JSON file as people save it, as a tree in which every value remembers its file and line.
namespace cordon {

inline constexpr std::size_t kMaxDocumentBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxDocumentDepth = 32;
inline constexpr std::size_t kMaxObjectKeys = 1000;

struct Source {
  std::string file;  // for errors
  Origin origin;
  bool built_in = false;
  bool is_config = false;
  bool nono = false;  // written for nono, and read with its meanings
};

// What a value does to the one that it inherits.
enum class Merge : std::uint8_t {
  combine,   // objects by key, lists without repeats, scalars override
  append,    // a list in which repeats matter
  replace,   // as a whole
  clearable  // a scalar that null takes away
};

struct Node {
  enum class Kind : std::uint8_t { null, boolean, number, text, list, object };

  Kind kind = Kind::null;
  Merge merge = Merge::combine;
  unsigned line = 0;
  std::string key;   // its name in the object that holds it
  std::string text;  // a scalar, as it would be printed
  std::vector<Node> items;
  std::shared_ptr<const Source> source;

  explicit operator bool() const { return kind != Kind::null; }
  bool is_true() const { return kind == Kind::boolean && text == "true"; }
  // A null node if there is no such member.
  const Node& operator[](std::string_view name) const;

  // An error that names this value's file and line.
  Error error(const std::string& cause, const std::string& remedy, const std::string& code = "") const;
};

// UTF-8 without a byte-order mark, from that or UTF-16.
std::string decode_text(std::string_view bytes);

// Accepts a byte-order mark, UTF-16, comments and trailing commas. Refuses duplicate keys and what passes a limit.
Node parse_document(std::string_view bytes, const std::shared_ptr<const Source>& source);

void merge_into(Node& base, Node later);

}  // namespace cordon
