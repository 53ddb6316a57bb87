#pragma once

#include <string>

// `bytes` after their big-endian length.
inline std::string counted_bytes(std::size_t width, const std::string& bytes) {
  std::string prefix;
  while (width-- > 0) prefix += static_cast<char>(bytes.size() >> (8 * width));
  return prefix + bytes;
}
