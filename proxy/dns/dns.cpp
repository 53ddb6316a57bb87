#include "proxy/dns/dns.h"

#include "base/byte_reader.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kResponseAndOpcodeBits = 0xf800;
constexpr std::size_t kRecursiveResponse = 0x8180;
constexpr std::size_t kHeaderSize = 12;
constexpr std::size_t kPointerToQuestion = 0xc000 | kHeaderSize;
constexpr std::size_t kLongestLabel = 63;
constexpr std::size_t kLongestName = 253;
constexpr std::size_t kTypeA = 1;
constexpr std::size_t kClassInternet = 1;
constexpr std::size_t kSecondsToLive = 60;

std::string words(std::initializer_list<std::size_t> values) {
  std::string bytes;
  for (const std::size_t value : values) bytes += {static_cast<char>(value >> 8), static_cast<char>(value)};
  return bytes;
}

}  // namespace

std::optional<DnsQuery> parse_dns_query(std::string_view message) {
  ByteReader reader(message);
  DnsQuery query{.id = static_cast<std::uint16_t>(reader.number(2))};
  if ((reader.number(2) & kResponseAndOpcodeBits) != 0 || reader.number(2) != 1) return std::nullopt;
  reader.bytes(6);
  for (std::string_view label = reader.counted(1); !label.empty(); label = reader.counted(1)) {
    if (label.size() > kLongestLabel || label.find('.') != std::string_view::npos) return std::nullopt;
    query.name.append(query.name.empty() ? "" : ".").append(label);
    if (query.name.size() > kLongestName) return std::nullopt;
  }
  const std::size_t type = reader.number(2);
  query.wants_ipv4 = reader.number(2) == kClassInternet && type == kTypeA;
  if (reader.overran()) return std::nullopt;
  query.question = message.substr(kHeaderSize, message.size() - reader.left() - kHeaderSize);
  return query;
}

std::string dns_reply(const DnsQuery& query, DnsStatus status, const std::optional<IpAddress>& ipv4) {
  std::string message =
      words({query.id, kRecursiveResponse | static_cast<std::size_t>(status), 1, ipv4 ? 1U : 0U, 0, 0}) +
      query.question;
  if (ipv4) {
    message += words({kPointerToQuestion, kTypeA, kClassInternet, 0, kSecondsToLive, 4, ipv4->to_v4() >> 16,
                      ipv4->to_v4() & 0xffff});
  }
  return words({message.size()}) + message;
}

}  // namespace cordon::proxy
