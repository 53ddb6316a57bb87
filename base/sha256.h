#pragma once

#include <openssl/sha.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {

using Hash = std::array<char, 32>;

class Sha256 {
 public:
  Sha256();
  Sha256& add(std::string_view bytes);
  Hash finish();

 private:
  SHA256_CTX context_;
};

std::string_view bytes_of(const Hash& hash);
std::string hex_of(const Hash& hash);
std::optional<Hash> hash_from(const std::optional<std::string>& bytes);
std::string sha256_hex(std::string_view bytes);
// Of a whole file, whatever its offset. Empty on a read error.
std::string file_sha256_hex(int fd);

}  // namespace cordon
