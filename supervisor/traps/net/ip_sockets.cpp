// TCP and UDP: where the sandbox may connect, send and listen.
#include <netinet/in.h>

#include <cstring>

#include "policy/rules/sockets.h"
#include "supervisor/traps/net/socket_calls.h"
#include "supervisor/traps/net/udp_sockets.h"

namespace cordon {
namespace {

constexpr socklen_t kShortestIpv6Address = 24;

const IpAddress kLoopback4 = IpAddress::v4(INADDR_LOOPBACK);

IpAddress loopback_like(const IpAddress& address) {
  IpAddress six;
  six.bytes.back() = 1;
  return address.is_v4() ? kLoopback4 : six;
}

IpEndpoint parse_endpoint(const SocketAddress& address) {
  if (address.family() == AF_INET && address.length >= sizeof(sockaddr_in)) {
    sockaddr_in four{};
    std::memcpy(&four, &address.storage, sizeof four);
    return {IpAddress::v4(ntohl(four.sin_addr.s_addr)), ntohs(four.sin_port)};
  }
  if (address.family() == AF_INET6 && address.length >= kShortestIpv6Address) {
    sockaddr_in6 six{};
    std::memcpy(&six, &address.storage, sizeof six);
    IpEndpoint endpoint{.port = ntohs(six.sin6_port)};
    std::memcpy(endpoint.address.bytes.data(), &six.sin6_addr, endpoint.address.bytes.size());
    return endpoint;
  }
  throw CallError{address.family() == AF_INET || address.family() == AF_INET6 || address.family() < 0 ? EINVAL
                                                                                                      : EAFNOSUPPORT};
}

bool is_dual_stack(const CallerSocket& socket) {
  int only_six = 1;
  socklen_t length = sizeof only_six;
  return socket.family == AF_INET6 &&
         ::getsockopt(socket.fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &only_six, &length) == 0 && only_six == 0;
}

// With SO_REUSEPORT, which can be set at any moment, the sandbox would get the clients of the host's server.
void require_port_unshared(const TrapContext& context, const CallerSocket& socket, const IpEndpoint& local) {
  if (local.port != 0 && !context.plan.network_open &&
      context.sockets.overlaps_host(local, is_dual_stack(socket), socket.type == SOCK_STREAM)) {
    throw CallError{EADDRINUSE};
  }
}

[[noreturn]] void refuse_exposure(const IpEndpoint& local) {
  // An address that the host lacks is no matter of policy.
  const int family = local.address.is_v4() ? AF_INET : AF_INET6;
  const Fd probe(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const SocketAddress any_port = make_address({local.address, 0}, family);
  if (::bind(probe.get(), any_port.get(), any_port.length) != 0 && errno == EADDRNOTAVAIL) throw CallError{errno};
  const Fix fix = local.port == 0 ? Fix{Fix::allow_net} : Fix{Fix::listen_port, std::to_string(local.port)};
  throw Refusal{{Operation::listen,
                 local.text(),
                 {.rule = Rule::not_published, .reason = "other machines could reach it", .fix = fix}}};
}

// An unspecified destination means "this host", and which address that is would depend on the socket.
IpEndpoint pin_destination(const CallerSocket& socket, SocketAddress& address) {
  if (socket.family == AF_INET && address.family() == AF_INET6) throw CallError{EAFNOSUPPORT};
  IpEndpoint destination = parse_endpoint(address);
  if (destination.address.is_unspecified()) {
    destination.address = loopback_like(destination.address);
    address = make_address(destination, address.family());
  }
  return destination;
}

void require_reachable(const TrapContext& context, const IpEndpoint& destination, bool stream) {
  Verdict verdict = direct_verdict(context.network(), destination, stream);
  if (verdict.allowed) return;
  if (destination.address.is_loopback()) {
    const OwnSockets::Owner owner = context.sockets.owner_of(destination, stream);
    if (owner == OwnSockets::Owner::sandbox) return;
    // As outside, so that a client waiting for its own server to start keeps trying.
    if (owner == OwnSockets::Owner::nobody && stream) throw CallError{ECONNREFUSED};
  }
  throw Refusal{{stream ? Operation::connect : Operation::send, destination.text(), std::move(verdict)}};
}

Reply divert_to_proxy(TrapContext& context, Call& call, CallerSocket socket, const IpEndpoint& destination) {
  // The proxy knows the connection by its source port, so that is chosen first.
  if (local_endpoint(socket.fd.get()).port == 0) {
    const int off = 0;  // the proxy listens on IPv4
    if (socket.family == AF_INET6) checked(::setsockopt(socket.fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off));
    const SocketAddress source = make_address({kLoopback4, 0}, socket.family);
    checked(::bind(socket.fd.get(), source.get(), source.length));
  }
  // On any other address, the same port number could belong to another sandbox's connection.
  const IpAddress bound = local_endpoint(socket.fd.get()).address;
  if (bound != kLoopback4 && !bound.is_unspecified()) throw CallError{EADDRNOTAVAIL};
  const std::uint16_t port = context.services.proxy->expect(local_endpoint(socket.fd.get()).port, destination);
  const SocketAddress proxy = make_address({kLoopback4, port}, socket.family);
  return connect_for_caller(context, call, std::move(socket), proxy);
}

// Landlock does not look at what a connected socket sends, and ancillary data could route that anywhere.
Reply refuse_connected_datagrams(const TrapContext& context, const IpEndpoint& destination) {
  const bool served =
      destination.address.is_loopback() && context.sockets.owner_of(destination, false) != OwnSockets::Owner::nobody;
  // getaddrinfo sorts its answers by connecting to each, which sends nothing and is no attempt.
  if (!served && destination.port != kDnsPort) return Reply::fail(EACCES);
  require_reachable(context, destination, false);
  throw Refusal{{Operation::connect,
                 destination.text(),
                 {.rule = Rule::connected_udp,
                  .reason = "UDP can be confined only when each datagram is addressed",
                  .fix = {Fix::allow_net}}}};
}

void prepare_datagram_source(TrapContext& context, const CallerSocket& socket) {
  if (context.plan.network_open) return;
  // Sending binds the socket to a wildcard address, if nothing has bound it yet.
  const IpEndpoint local = local_endpoint(socket.fd.get());
  if (listen_exposure(context.network(), local) == Exposure::loopback_only) tie_to_loopback(socket.fd.get());
  context.sockets.add_ip(socket.fd.get());
}

}  // namespace

SocketAddress make_address(const IpEndpoint& endpoint, int family) {
  SocketAddress result;
  if (family == AF_INET) {
    const sockaddr_in four{
        .sin_family = AF_INET, .sin_port = htons(endpoint.port), .sin_addr = {htonl(endpoint.address.to_v4())}};
    std::memcpy(&result.storage, &four, result.length = sizeof four);
  } else {
    sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    std::memcpy(&six.sin6_addr, endpoint.address.bytes.data(), endpoint.address.bytes.size());
    std::memcpy(&result.storage, &six, result.length = sizeof six);
  }
  return result;
}

IpEndpoint local_endpoint(int socket) {
  SocketAddress address{.length = sizeof(sockaddr_storage)};
  checked(::getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.length));
  return parse_endpoint(address);
}

void tie_to_loopback(int socket) {
  constexpr int kLoopbackIndex = 1;
  if (socket_option(socket, SO_BINDTOIFINDEX) == kLoopbackIndex) return;
  checked(::setsockopt(socket, SOL_SOCKET, SO_BINDTOIFINDEX, &kLoopbackIndex, sizeof kLoopbackIndex));
}

Reply connect_ip(TrapContext& context, Call& call, CallerSocket socket, const SocketAddress& address) {
  SocketAddress checked_address = address;
  const IpEndpoint destination = pin_destination(socket, checked_address);
  const bool stream = socket.type == SOCK_STREAM;
  const ProxyHooks* proxy = stream && context.services.proxy ? &*context.services.proxy : nullptr;
  const bool to_proxy = proxy != nullptr && destination.address == kLoopback4 && destination.port == proxy->port;
  if (!to_proxy && proxy != nullptr && proxy->diverts(destination)) {
    return divert_to_proxy(context, call, std::move(socket), destination);
  }
  if (!stream && context.udp->is_private(socket.fd.get())) {
    // getaddrinfo sorts its answers by connecting to each, which is no attempt.
    if (!destination.address.is_loopback() && destination.port != kDnsPort) return Reply::fail(ENETUNREACH);
    explain_datagram(context, socket, checked_address);
    return connect_for_caller(context, call, std::move(socket), checked_address);
  }
  if (!stream && !context.plan.network_open) return refuse_connected_datagrams(context, destination);
  if (!to_proxy) require_reachable(context, destination, stream);
  return connect_for_caller(context, call, std::move(socket), checked_address);
}

bool prepare_datagram(TrapContext& context, const CallerSocket& socket, SocketAddress& address) {
  // Even a send that fails for want of an address binds the socket.
  prepare_datagram_source(context, socket);
  if (address.length == 0) return true;
  const IpEndpoint destination = pin_destination(socket, address);
  if (destination.address.is_loopback() && destination.port != kDnsPort &&
      context.sockets.owner_of(destination, false) == OwnSockets::Owner::nobody) {
    return false;
  }
  require_reachable(context, destination, false);
  return true;
}

void explain_datagram(const TrapContext& context, const CallerSocket& socket, SocketAddress address) {
  const IpEndpoint destination = pin_destination(socket, address);
  const bool is_private = context.udp->is_private(socket.fd.get());
  const bool lookup = destination.port == kDnsPort;
  if (is_private && lookup && context.services.proxy && context.services.proxy->diverts(destination) &&
      context.udp->serves(destination, address.family()))
    return;
  if (is_private && destination.address.is_loopback() && !lookup &&
      (context.sockets.owner_of(destination, false) != OwnSockets::Owner::host ||
       context.udp->serves(destination, address.family())))
    return;
  Verdict verdict = direct_verdict(context.network(), destination, false);
  if (verdict.allowed || (verdict.rule == Rule::host_loopback && !context.plan.landlock_sees_udp())) {
    verdict = {.rule = Rule::udp,
               .reason = is_private ? "UDP reaches only the sandbox's own sockets here"
                                    : "UDP cannot be confined here without user namespaces",
               .fix = {Fix::allow_net}};
  }
  throw Refusal{{Operation::send, destination.text(), std::move(verdict)}};
}

Reply bind_ip(TrapContext& context, Call& call, const CallerSocket& socket, const SocketAddress& address) {
  SocketAddress chosen = address;
  if (socket.family == AF_INET && chosen.family() == AF_UNSPEC) chosen.storage.ss_family = AF_INET;
  if (chosen.family() >= 0 && chosen.family() != socket.family) return Reply::fail(EAFNOSUPPORT);
  const IpEndpoint local = parse_endpoint(chosen);
  const Exposure exposure = listen_exposure(context.network(), local);
  if (exposure == Exposure::refused) refuse_exposure(local);
  if (socket.type == SOCK_STREAM || !context.udp->is_private(socket.fd.get())) {
    require_port_unshared(context, socket, local);
    if (exposure == Exposure::loopback_only) tie_to_loopback(socket.fd.get());
    if (socket.type == SOCK_DGRAM) context.sockets.add_ip(socket.fd.get());
  }
  bind_for_caller(context, call, socket, chosen);
  return Reply::done();
}

void prepare_ip_listener(TrapContext& context, const CallerSocket& socket) {
  // listen binds an unbound socket to a wildcard address.
  const IpEndpoint local = local_endpoint(socket.fd.get());
  const Exposure exposure = listen_exposure(context.network(), local);
  if (exposure == Exposure::refused) refuse_exposure(local);
  require_port_unshared(context, socket, local);
  // Even a loopback address is no proof: another thread can reset it with shutdown.
  const IpEndpoint anywhere{.port = local.port};
  if (listen_exposure(context.network(), anywhere) == Exposure::loopback_only) tie_to_loopback(socket.fd.get());
  context.sockets.add_ip(socket.fd.get());
}

}  // namespace cordon
