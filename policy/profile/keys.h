#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "policy/profile/document.h"

// The one table of keys. Validation, suggestions, notices, refusals and the JSON schema are all made from it.
namespace cordon {

struct Key;

struct Shape {
  enum class Type : std::uint8_t {
    anything,
    boolean,
    integer,
    text,
    word,            // text that is not empty
    word_or_number,  // "2g", 1.5
    list,            // of `inner[0]`
    map,             // from any name to `inner[0]`
    object,
    conditional,  // an object that stands for its one value where its `when` holds
    one_of        // the shape of `inner` that fits best
  };

  Type type = Type::anything;
  std::span<const Key> keys;
  std::span<const Shape* const> inner;
  std::string_view choices;    // for a word, separated by spaces
  std::string_view short_for;  // for an object: the key whose value it is, in the plain form
  std::uint64_t least = 0;     // bounds of an integer, or of a list's length
  std::uint64_t most = UINT64_MAX;
};

enum class Support : std::uint8_t {
  implemented,
  required,  // implemented, and cannot be left out
  alias,     // another spelling; `help` is the key meant, from the top if it starts with a dot
  ignored,   // not implemented, and no access is gained by passing over it: one notice
  refused    // not implemented, and passing over it would widen access
};

struct Key {
  std::string_view name;
  const Shape* shape;
  std::string_view help;
  Support support = Support::implemented;
  std::string_view harmless;  // values of an ignored or refused key that ask for what cordon does anyway
  Merge merge = Merge::combine;
};

const Shape& profile_shape();
const Shape& config_shape();
const Shape& managed_shape();

}  // namespace cordon
