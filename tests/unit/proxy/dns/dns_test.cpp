#include "proxy/dns/dns.h"
#include <random>
#include "base/text.h"
#include "tests/support/catch.h"
#include "tests/unit/proxy/counted_bytes.h"

using namespace cordon;
using namespace cordon::proxy;
using namespace std::string_literals;

namespace {

const std::string kQuery = "\x12\x34\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1"s;

}  // namespace

TEST_CASE("a DNS query is answered, and a damaged one is refused or repeated faithfully") {
  const auto query = parse_dns_query(kQuery);
  REQUIRE(query);
  CHECK((query->name == "api.test" && query->wants_ipv4));
  CHECK(dns_reply(*query, DnsStatus::found, IpAddress::parse("198.18.0.1")) ==
        counted_bytes(2, "\x12\x34\x81\x80\0\1\0\1\0\0\0\0"s + kQuery.substr(12) +
                             "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc6\x12\0\1"s));
  for (std::size_t cut = 0; cut < kQuery.size(); ++cut) CHECK(!parse_dns_query(kQuery.substr(0, cut)));
  std::mt19937 random(53);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = kQuery;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    const auto parsed = parse_dns_query(damaged);
    if (parsed && !damaged.substr(12).starts_with(parsed->question)) FAIL(round);
  }
}
