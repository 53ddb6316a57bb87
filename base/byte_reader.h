#pragma once

#include <string_view>

namespace cordon::proxy {

// Reads big-endian fields. Past the end it gives zeros and empty text, and remembers that it did.
class ByteReader {
 public:
  explicit ByteReader(std::string_view input) : rest_(input) {}

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) {
      overran_ = true;
      rest_ = {};
      return {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::size_t number(std::size_t width) {
    std::size_t value = 0;
    for (const char byte : bytes(width)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  // Bytes that follow their own length.
  std::string_view counted(std::size_t width) { return bytes(number(width)); }

  std::size_t left() const { return rest_.size(); }
  bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace cordon::proxy
