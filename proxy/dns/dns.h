#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ip_address.h"

// As much of RFC 1035 as a stub that only answers for addresses needs.
namespace cordon::proxy {

inline constexpr std::size_t kLongestDnsQuery = 4096;

struct DnsQuery {
  std::uint16_t id = 0;
  std::string name;
  bool wants_ipv4 = false;
  std::string question;  // as sent, to be repeated in the reply
};

enum class DnsStatus : std::uint8_t { found = 0, server_failure = 2, no_such_name = 3 };

// Empty unless `message` is a standard query with one question.
std::optional<DnsQuery> parse_dns_query(std::string_view message);

// With the length in front that DNS over TCP wants.
std::string dns_reply(const DnsQuery& query, DnsStatus status, const std::optional<IpAddress>& ipv4);

}  // namespace cordon::proxy
