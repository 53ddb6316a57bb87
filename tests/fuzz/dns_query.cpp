#include <cstdlib>

#include "proxy/dns/dns.h"

using namespace cordon::proxy;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto query = parse_dns_query({reinterpret_cast<const char*>(data), size});
  if (!query) return 0;
  const std::string reply = dns_reply(*query, DnsStatus::found, cordon::IpAddress::v4(1));
  if (query->name.size() > 253 || reply.size() > 512 || reply.find(query->question) == std::string::npos) std::abort();
  return 0;
}
