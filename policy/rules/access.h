#pragma once

#include <cstdint>

namespace cordon {

enum class Access : std::uint8_t { none = 0, read = 1, write = 2, readwrite = 3 };

constexpr bool includes(Access held, Access wanted) {
  return (static_cast<unsigned>(held) & static_cast<unsigned>(wanted)) == static_cast<unsigned>(wanted);
}

constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

}  // namespace cordon
