#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/fd.h"
#include "base/ip_address.h"

namespace cordon {

// A network namespace that has only loopback. A socket made in it stays in it wherever its descriptor goes, so it can
// reach the sandbox's other UDP sockets and nothing else, by any call. No process lives there.
class UdpNamespace {
 public:
  // A socket bound to port 53 of each of `resolvers` is left in `dns`. Null if the host forbids such a namespace.
  static std::unique_ptr<UdpNamespace> create(const std::vector<IpAddress>& resolvers, std::vector<Fd>& dns);

  // Sets errno if it fails. Thread-safe.
  Fd make_socket(int family, int flags) const;
  bool holds(int socket) const;

 private:
  Fd user_;
  Fd network_;
  std::uint64_t cookie_ = 0;
};

}  // namespace cordon
