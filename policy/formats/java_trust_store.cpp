#include "policy/formats/java_trust_store.h"

#include <openssl/sha.h>

#include <array>
#include <cstdint>

#include "base/base64.h"

namespace cordon {
namespace {

constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
constexpr std::uint32_t kMagic = 0xfeedfeed;
constexpr std::uint32_t kVersion = 2;
constexpr std::uint32_t kTrustedCertificate = 2;

std::string big_endian(std::uint64_t number, unsigned bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

std::string with_length(const std::string& text, unsigned bytes) {
  return big_endian(text.size(), bytes) + text;
}

}  // namespace

std::string java_trust_store(std::string_view bundle) {
  std::string entries;
  std::size_t count = 0;
  for (std::size_t at = 0; (at = bundle.find(kBegin, at)) != std::string_view::npos;) {
    at += kBegin.size();
    std::string encoded(bundle.substr(at, bundle.find('-', at) - at));
    std::erase_if(encoded, [](char c) { return c <= ' '; });
    const auto certificate = from_base64(encoded);
    if (!certificate || certificate->empty()) continue;
    const std::string alias = with_length(std::to_string(++count), 2);
    const std::string date = big_endian(0, 8);
    entries.append(big_endian(kTrustedCertificate, 4)).append(alias).append(date).append(with_length("X.509", 2));
    entries += with_length(*certificate, 4);
  }
  std::string store = big_endian(kMagic, 4) + big_endian(kVersion, 4) + big_endian(count, 4) + entries;
  // The format's checksum: of the password in UTF-16, a fixed phrase, and the content.
  std::string summed;
  for (const char c : std::string_view("changeit")) summed.append({'\0', c});
  summed.append("Mighty Aphrodite").append(store);
  std::array<unsigned char, SHA_DIGEST_LENGTH> sum{};
  SHA1(reinterpret_cast<const unsigned char*>(summed.data()), summed.size(), sum.data());
  return store.append(sum.begin(), sum.end());
}

}  // namespace cordon
