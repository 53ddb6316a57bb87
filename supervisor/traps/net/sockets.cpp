// Which sockets may exist, and the calls common to every family.
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/channel.h"
#include "base/message.h"
#include "supervisor/traps/handlers.h"
#include "supervisor/traps/net/socket_calls.h"
#include "supervisor/traps/net/udp_sockets.h"

namespace cordon {
namespace {

constexpr int kTypeMask = 0xf;
constexpr std::size_t kLargestDatagram = 65535;
constexpr std::size_t kMostPieces = 1024;

bool is_ip(int family) {
  return family == AF_INET || family == AF_INET6;
}

// `if_unknown` is the errno for a socket whose copy was given up when it connected or listened.
CallerSocket callers_socket(TrapContext& context, Call& call, int if_unknown) {
  Fd fd;
  if (context.plan.can_copy_fds()) {
    fd = call.copy_fd(call.integer(0));
  } else {
    const Resolved target = resolve_descriptor(call, call.integer(0));
    if (!target.is(S_IFSOCK)) throw CallError{target.error != 0 ? target.error : ENOTSOCK};
    fd = context.sockets.find_copy(target.status->st_ino);
    if (!fd) throw CallError{if_unknown};
  }
  const int family = socket_option(fd.get(), SO_DOMAIN);
  const int type = socket_option(fd.get(), SO_TYPE);
  // What is checked of its address must not change before it is acted on.
  call.claims.take("socket " + std::to_string(status_of(fd.get()).value_or(FileStatus{}).st_ino), Claim::turn);
  return {std::move(fd), family, type};
}

[[noreturn]] void refuse_socket(std::string what, Rule rule, std::string reason) {
  throw Refusal{{Operation::socket, std::move(what), {.rule = rule, .reason = std::move(reason)}}};
}

void require_known_socket(const TrapContext& context, int family, int type, int protocol) {
  if (family == AF_UNIX || (family == AF_NETLINK && protocol == NETLINK_ROUTE)) return;
  const bool open = context.plan.network_open;
  if (is_ip(family) && type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP)) return;
  if (is_ip(family) && type == SOCK_DGRAM && open) return;
  if (is_ip(family) && type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP)) return;
  // Programs try these and do without.
  if (family == AF_NETLINK || (is_ip(family) && type == SOCK_STREAM)) throw CallError{EPROTONOSUPPORT};
  refuse_socket("family " + std::to_string(family) + ", type " + std::to_string(type), Rule::socket_kind,
                "only unix, TCP and UDP sockets can be confined");
}

// UNTIL Linux 7.1: Landlock cannot see where a unix datagram goes, so the nearest type that has no address stands in.
int confinable_type(const TrapContext& context, int family, int flags) {
  const int type = flags & kTypeMask;
  const bool addressable = family == AF_UNIX && (type == SOCK_DGRAM || type == SOCK_RAW);
  return addressable && !context.plan.landlock_sees_unix_paths() ? (flags & ~kTypeMask) | SOCK_SEQPACKET : flags;
}

Reply open_request_channel(TrapContext& context, Call& call) {
  Channel channel = make_channel();
  context.services.on_request(std::move(channel.ours), call.process());
  return Reply::inject(std::move(channel.theirs), true);
}

std::optional<CallerSocket> datagram_socket(TrapContext& context, Call& call) {
  try {
    CallerSocket socket = callers_socket(context, call, ENOTSOCK);
    if (is_ip(socket.family) && socket.type == SOCK_DGRAM) return socket;
  } catch (const CallError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// Ancillary data could choose another source or interface, so only the size of segments is kept.
std::string harmless_control(const Call& call, const msghdr& message) {
  constexpr std::size_t kMostControl = 1024;
  const std::string given = call.bytes(reinterpret_cast<std::uint64_t>(message.msg_control),
                                       std::min<std::size_t>(message.msg_controllen, kMostControl));
  cmsghdr header{};
  for (std::size_t at = 0; at + sizeof header <= given.size(); at += CMSG_ALIGN(header.cmsg_len)) {
    std::memcpy(&header, given.data() + at, sizeof header);
    if (header.cmsg_len < sizeof header || header.cmsg_len > given.size() - at) throw CallError{EINVAL};
    if (header.cmsg_level == SOL_UDP && header.cmsg_type == UDP_SEGMENT) return given.substr(at, header.cmsg_len);
  }
  return "";
}

ssize_t relay_datagram(TrapContext& context, Call& call, const CallerSocket& socket, const msghdr& message,
                       std::string data, int flags) {
  SocketAddress address;
  if (message.msg_name != nullptr && message.msg_namelen != 0) {
    address = SocketAddress::read(call, reinterpret_cast<std::uint64_t>(message.msg_name),
                                  static_cast<int>(message.msg_namelen));
  }
  if (!prepare_datagram(context, socket, address)) return std::ssize(data);
  std::string control = harmless_control(call, message);
  iovec piece{data.data(), data.size()};
  const msghdr own{.msg_name = address.length == 0 ? nullptr : &address.storage,
                   .msg_namelen = address.length,
                   .msg_iov = &piece,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
  return checked(
      act(call, [&] { return ::sendmsg(socket.fd.get(), &own, (flags & MSG_MORE) | MSG_DONTWAIT | MSG_NOSIGNAL); }));
}

std::string gather(const Call& call, const msghdr& message) {
  if (message.msg_iovlen > kMostPieces) throw CallError{EMSGSIZE};
  std::vector<iovec> pieces(message.msg_iovlen);
  call.read(reinterpret_cast<std::uint64_t>(message.msg_iov), pieces.data(), pieces.size() * sizeof(iovec));
  std::string data;
  for (const iovec& piece : pieces) {
    if (piece.iov_len > kLargestDatagram - data.size()) throw CallError{EMSGSIZE};
    data += call.bytes(reinterpret_cast<std::uint64_t>(piece.iov_base), piece.iov_len);
  }
  return data;
}

}  // namespace

int socket_option(int socket, int name) {
  int value = 0;
  socklen_t length = sizeof value;
  checked(::getsockopt(socket, SOL_SOCKET, name, &value, &length));
  return value;
}

SocketAddress SocketAddress::read(const Call& call, std::uint64_t address, int length) {
  if (length < 0 || static_cast<std::size_t>(length) > sizeof(sockaddr_storage)) throw CallError{EINVAL};
  SocketAddress result{.length = static_cast<socklen_t>(length)};
  call.read(address, &result.storage, result.length);
  return result;
}

Reply connect_for_caller(TrapContext& context, Call& call, CallerSocket socket, const SocketAddress& address,
                         Fd pinned) {
  const int fd = socket.fd.get();
  if (socket.type == SOCK_DGRAM)
    return Reply::of(act(call, [&] { return ::connect(fd, address.get(), address.length); }));
  if ((::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0) {
    Reply reply = Reply::of(act(call, [&] { return ::connect(fd, address.get(), address.length); }));
    if (reply.value == 0 || reply.value == -EINPROGRESS) context.sockets.drop_copy(fd);
    return reply;
  }
  // A copy would keep the connection open after the caller closes it, but a failed connect may be tried again.
  context.sockets.drop_copy(fd);
  auto held = std::make_shared<std::pair<Fd, Fd>>(std::move(socket.fd), std::move(pinned));
  return Reply::blocking([&context, held, address] {
    Reply reply = Reply::of(::connect(held->first.get(), address.get(), address.length));
    if (reply.value < 0 && reply.value != -EINTR && !context.plan.can_copy_fds())
      context.sockets.keep_copy(std::move(held->first));
    return reply;
  });
}

void bind_for_caller(TrapContext& context, Call& call, const CallerSocket& socket, const SocketAddress& address) {
  const auto bind = [&] { return act(call, [&] { return ::bind(socket.fd.get(), address.get(), address.length); }); };
  if (bind() == 0) return;
  if (errno != EADDRINUSE || context.plan.can_copy_fds()) throw CallError{errno};
  context.sockets.drop_abandoned_copies(context.keeper);
  checked(bind());
}

Reply trap_socket(TrapContext& context, Call& call) {
  const int family = call.integer(0);
  const int protocol = call.integer(2);
  if (family == AF_UNIX && protocol == kRequestProtocol) return open_request_channel(context, call);
  require_known_socket(context, family, call.integer(1) & kTypeMask, protocol);
  const int flags = confinable_type(context, family, call.integer(1));
  const bool own_udp =
      is_ip(family) && (flags & kTypeMask) == SOCK_DGRAM && !context.plan.network_open && !context.plan.relay_udp;
  if (!own_udp && flags == call.integer(1) && context.plan.can_copy_fds()) return Reply::proceed();
  Fd socket =
      own_udp ? context.udp->make(family, flags) : checked(Fd(::socket(family, flags | SOCK_CLOEXEC, protocol)));
  if (!context.plan.can_copy_fds()) context.sockets.keep_copy(duplicate(socket.get()));
  return Reply::inject(std::move(socket), (flags & SOCK_CLOEXEC) != 0);
}

Reply trap_socketpair(TrapContext& context, Call& call) {
  if (call.integer(0) != AF_UNIX) return Reply::fail(EACCES);
  const int flags = confinable_type(context, AF_UNIX, call.integer(1));
  std::array<int, 2> ends{};
  call.require_free_descriptors(ends.size());
  checked(::socketpair(AF_UNIX, flags | SOCK_CLOEXEC, call.integer(2), ends.data()));
  const std::array<Fd, 2> owned{Fd(ends[0]), Fd(ends[1])};
  for (int& end : ends) end = call.add_fd(end, (flags & SOCK_CLOEXEC) != 0);
  call.write(call.argument(3), ends.data(), sizeof ends);
  return Reply::done();
}

Reply trap_connect(TrapContext& context, Call& call) {
  CallerSocket socket = callers_socket(context, call, EISCONN);
  const SocketAddress address = SocketAddress::read(call, call.argument(1), call.integer(2));
  const bool disconnects = address.family() == AF_UNSPEC;
  if (is_ip(socket.family) && !disconnects) return connect_ip(context, call, std::move(socket), address);
  if (socket.family == AF_UNIX && !disconnects) return connect_unix(context, call, std::move(socket), address);
  if (!disconnects && socket.family != AF_NETLINK) return Reply::fail(EACCES);
  // Such a socket is never connected, and disconnecting would untie it from loopback.
  if (is_ip(socket.family) && socket.type == SOCK_DGRAM && !context.plan.network_open &&
      !context.udp->is_private(socket.fd.get()))
    return Reply::done();
  return connect_for_caller(context, call, std::move(socket), address);
}

Reply trap_bind(TrapContext& context, Call& call) {
  const CallerSocket socket = callers_socket(context, call, EINVAL);
  const SocketAddress address = SocketAddress::read(call, call.argument(1), call.integer(2));
  if (is_ip(socket.family)) return bind_ip(context, call, socket, address);
  if (socket.family == AF_UNIX) return bind_unix(context, call, socket, address);
  if (socket.family != AF_NETLINK) return Reply::fail(EACCES);
  bind_for_caller(context, call, socket, address);
  context.sockets.drop_copy(socket.fd.get());
  return Reply::done();
}

Reply trap_listen(TrapContext& context, Call& call) {
  const CallerSocket socket = callers_socket(context, call, 0);
  if (is_ip(socket.family) && socket.type == SOCK_STREAM) prepare_ip_listener(context, socket);
  checked(::listen(socket.fd.get(), call.integer(1)));
  context.sockets.drop_copy(socket.fd.get());
  return Reply::done();
}

Reply trap_sendto(TrapContext& context, Call& call) {
  const auto socket = datagram_socket(context, call);
  if (!socket) return Reply::proceed();
  if (!context.plan.relay_udp) {
    explain_datagram(context, *socket, SocketAddress::read(call, call.argument(4), call.integer(5)));
    return Reply::proceed();
  }
  if (call.argument(2) > kLargestDatagram) return Reply::fail(EMSGSIZE);
  const msghdr message{.msg_name = reinterpret_cast<void*>(call.argument(4)),
                       .msg_namelen = static_cast<socklen_t>(call.argument(5))};
  return Reply::done(
      relay_datagram(context, call, *socket, message, call.bytes(call.argument(1), call.argument(2)), call.integer(3)));
}

Reply trap_sendmsg(TrapContext& context, Call& call) {
  const auto socket = datagram_socket(context, call);
  if (!socket) return Reply::proceed();
  const auto message = call.read<msghdr>(call.argument(1));
  return Reply::done(relay_datagram(context, call, *socket, message, gather(call, message), call.integer(2)));
}

// One message a call: the caller must already cope with a short count.
Reply trap_sendmmsg(TrapContext& context, Call& call) {
  const auto socket = call.integer(2) == 0 ? std::nullopt : datagram_socket(context, call);
  if (!socket) return Reply::proceed();
  const auto message = call.read<msghdr>(call.argument(1));

  const auto sent =
      static_cast<unsigned>(relay_datagram(context, call, *socket, message, gather(call, message), call.integer(3)));
  call.write(call.argument(1) + offsetof(mmsghdr, msg_len), &sent, sizeof sent);
  return Reply::done(1);
}

}  // namespace cordon
