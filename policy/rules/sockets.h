#pragma once

#include <cstdint>
#include <vector>

#include "base/ip_address.h"
#include "policy/rules/network.h"
#include "policy/rules/verdict.h"

// Verdicts on sockets that do not go through the proxy.
namespace cordon {

inline constexpr std::uint16_t kDnsPort = 53;

// A direct connection or datagram to something that the sandbox does not itself serve.
Verdict direct_verdict(const NetworkPolicy& network, const IpEndpoint& destination, bool stream);

enum class Exposure : std::uint8_t { as_asked, loopback_only, refused };

// What becomes of a bind or listen on `local`.
Exposure listen_exposure(const NetworkPolicy& network, const IpEndpoint& local);

struct BoundSocket {
  IpEndpoint local;
  bool dual_stack = false;
  std::uint64_t inode = 0;

  // Whether something sent to this loopback address and port could arrive here.
  bool receives(const IpEndpoint& destination) const;
};

}  // namespace cordon
