#pragma once

#include <optional>
#include <string>
#include <string_view>

// The stand-ins that a sandbox holds for real keys.
namespace cordon {

// Clients read a key's public prefix, such as sk-ant-oat01-, and a JWT's claims. Those of `real` are kept.
std::string new_phantom_key(std::string_view real = {});

// `phantom`, with the public part of `real` in place of its own.
std::string phantom_like(std::string_view phantom, std::string_view real);

struct FoundPhantom {
  std::size_t start = 0;  // of the whole, public part included
  std::size_t length = 0;
  std::string_view id;  // the random part, which alone tells phantoms apart
};

// The first in `text`.
std::optional<FoundPhantom> find_phantom(std::string_view text);

// Empty if there is none.
std::string_view phantom_id(std::string_view text);

std::string without_phantom_keys(std::string_view text);

}  // namespace cordon
