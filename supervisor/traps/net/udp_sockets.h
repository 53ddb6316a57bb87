#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "supervisor/traps/context.h"
#include "supervisor/traps/net/udp_namespace.h"
#include "supervisor/traps/trap_thread.h"

namespace cordon {

// Makes the UDP sockets of a sandbox whose network is not open, unless its plan relays them. They are private, in a
// namespace that is made for the first; or, where the host forbids that, mute: they can be bound, and never send.
// Thread-safe.
class UdpSockets {
 public:
  explicit UdpSockets(const std::optional<ProxyHooks>& proxy) : proxy_(proxy) {}

  // Throws CallError.
  Fd make(int family, int flags);
  bool is_private(int socket) const;
  // Whether one of the private sockets is bound there.
  bool serves(const IpEndpoint& destination, int family) const;

 private:
  void answer_lookups() const;

  const std::optional<ProxyHooks>& proxy_;
  std::once_flag tried_;
  std::unique_ptr<UdpNamespace> owned_;
  std::atomic<const UdpNamespace*> namespace_ = nullptr;
  std::vector<Fd> dns_;
  std::optional<TrapThread> resolver_;  // last, so that it ends first
};

}  // namespace cordon
