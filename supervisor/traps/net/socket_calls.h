#pragma once

#include <sys/socket.h>

#include "supervisor/traps/context.h"

// The supervisor connects, binds and listens on the caller's own socket with its own copy of the address,
// so the address that was checked is the one that is used.
namespace cordon {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = 0;

  static SocketAddress read(const Call& call, std::uint64_t address, int length);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  int family() const { return length < sizeof(sa_family_t) ? -1 : storage.ss_family; }
};

struct CallerSocket {
  Fd fd;
  int family = 0;
  int type = 0;
};

// At level SOL_SOCKET. Throws CallError.
int socket_option(int socket, int name);

SocketAddress make_address(const IpEndpoint& endpoint, int family);
// These throw CallError too.
IpEndpoint local_endpoint(int socket);
// The socket keeps a wildcard address, yet hears only loopback. Only a capability can undo it.
void tie_to_loopback(int socket);

// Waits on a thread of its own if the socket would. `pinned` is held until then.
Reply connect_for_caller(TrapContext& context, Call& call, CallerSocket socket, const SocketAddress& address,
                         Fd pinned = {});
// Throws CallError.
void bind_for_caller(TrapContext& context, Call& call, const CallerSocket& socket, const SocketAddress& address);

Reply connect_ip(TrapContext& context, Call& call, CallerSocket socket, const SocketAddress& address);
Reply bind_ip(TrapContext& context, Call& call, const CallerSocket& socket, const SocketAddress& address);
void prepare_ip_listener(TrapContext& context, const CallerSocket& socket);
// For a socket that cannot leave the sandbox anyway: throws Refusal if it is meant to.
void explain_datagram(const TrapContext& context, const CallerSocket& socket, SocketAddress address);
// For a relayed one: throws Refusal unless a datagram may go to `address`. False if nobody is there.
bool prepare_datagram(TrapContext& context, const CallerSocket& socket, SocketAddress& address);

Reply connect_unix(TrapContext& context, Call& call, CallerSocket socket, const SocketAddress& address);
Reply bind_unix(TrapContext& context, Call& call, const CallerSocket& socket, const SocketAddress& address);

}  // namespace cordon
