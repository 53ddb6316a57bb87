#include "rollback/git_index.h"

#include <algorithm>
#include <cstdint>

#include "base/sha256.h"
#include "base/path.h"

// The format is git's gitformat-index(5).
namespace cordon {
namespace {

constexpr std::size_t kHeaderBytes = 12;
constexpr std::size_t kModeAt = 24;
constexpr std::size_t kStatBytes = 40;
constexpr unsigned kExtendedFlag = 0x4000;

std::uint32_t big_endian(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

// Takes one entry off the front of `rest`.
bool add_entry(Sha256& digest, std::string_view& rest, std::uint32_t version, std::size_t id_bytes) {
  std::size_t name_at = kStatBytes + id_bytes + 2;
  if (rest.size() < name_at + 2) return false;
  if ((big_endian(rest.substr(name_at - 2, 2)) & kExtendedFlag) != 0) name_at += 2;
  // Version 4 first says how much of the previous name to drop, in a number that may hold a zero byte.
  while (version == 4 && name_at < rest.size() && (static_cast<unsigned char>(rest[name_at++]) & 0x80U) != 0) {
  }
  const std::size_t name_end = rest.find('\0', name_at);
  if (name_end == std::string_view::npos) return false;
  const std::size_t length = version == 4 ? name_end + 1 : (name_end + 8) / 8 * 8;
  if (length > rest.size()) return false;
  digest.add(rest.substr(kModeAt, 4)).add(rest.substr(kStatBytes, name_end + 1 - kStatBytes));
  rest.remove_prefix(length);
  return true;
}

std::optional<std::string> digest_with(std::string_view index, std::size_t id_bytes) {
  const std::uint32_t version = big_endian(index.substr(4, 4));
  if (version < 2 || version > 4 || index.size() < kHeaderBytes + id_bytes) return std::nullopt;
  std::string_view rest = index.substr(kHeaderBytes, index.size() - kHeaderBytes - id_bytes);
  Sha256 digest;
  for (std::uint32_t left = big_endian(index.substr(8, 4)); left > 0; --left) {
    if (!add_entry(digest, rest, version, id_bytes)) return std::nullopt;
  }
  while (rest.size() >= 8) {
    const std::size_t length = std::size_t{8} + big_endian(rest.substr(4, 4));
    if (length > rest.size()) return std::nullopt;
    // An extension whose name starts with a capital is a cache.
    if (rest[0] < 'A' || rest[0] > 'Z') digest.add(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  return rest.empty() ? std::optional(hex_of(digest.finish())) : std::nullopt;
}

}  // namespace

std::string_view git_dir_of(std::string_view path) {
  const std::size_t at = path.find("/.git/");
  if (at != std::string_view::npos) return path.substr(0, at + 5);
  return path.ends_with("/.git") ? path : std::string_view();
}

bool is_git_index(std::string_view path) {
  return base_name(path) == "index" && !git_dir_of(path).empty();
}

std::optional<std::string> staged_digest(std::string_view index) {
  if (!index.starts_with("DIRC")) return std::nullopt;
  // Only the repository's config says whether its ids are SHA-1 or SHA-256. With the wrong one the lengths do not add up.
  const auto with_sha1 = digest_with(index, 20);
  return with_sha1 ? with_sha1 : digest_with(index, 32);
}

}  // namespace cordon
