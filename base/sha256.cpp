#include "base/sha256.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"

namespace cordon {

// EVP would first load OpenSSL's providers, which takes longer than all the rest of a run's start.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
Sha256::Sha256() {
  SHA256_Init(&context_);
}

Sha256& Sha256::add(std::string_view bytes) {
  SHA256_Update(&context_, bytes.data(), bytes.size());
  return *this;
}

Hash Sha256::finish() {
  Hash hash;
  SHA256_Final(reinterpret_cast<unsigned char*>(hash.data()), &context_);
  return hash;
}
#pragma GCC diagnostic pop

std::string_view bytes_of(const Hash& hash) {
  return {hash.data(), hash.size()};
}

std::string hex_of(const Hash& hash) {
  return to_hex(bytes_of(hash));
}

std::optional<Hash> hash_from(const std::optional<std::string>& bytes) {
  Hash hash;
  if (!bytes || bytes->size() != hash.size()) return std::nullopt;
  std::ranges::copy(*bytes, hash.begin());
  return hash;
}

std::string sha256_hex(std::string_view bytes) {
  return hex_of(Sha256().add(bytes).finish());
}

std::string file_sha256_hex(int fd) {
  Sha256 digest;
  std::array<char, 65536> buffer;
  for (off_t offset = 0;;) {
    const ssize_t got = ::pread(fd, buffer.data(), buffer.size(), offset);
    if (got == 0) return hex_of(digest.finish());
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return "";
    digest.add({buffer.data(), static_cast<std::size_t>(got)});
    offset += got;
  }
}

}  // namespace cordon
