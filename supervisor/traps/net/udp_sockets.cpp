#include "supervisor/traps/net/udp_sockets.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/interruption.h"
#include "policy/rules/sockets.h"
#include "supervisor/traps/handlers.h"
#include "supervisor/traps/net/socket_calls.h"

namespace cordon {
namespace {

constexpr std::size_t kMostResolvers = 8;
constexpr std::size_t kLargestLookup = 4096;
constexpr std::size_t kMostInterfaces = 4096;

const IpAddress kLoopback = IpAddress::v4(INADDR_LOOPBACK);

std::vector<IpAddress> system_resolvers() {
  std::vector<IpAddress> found;
  std::string text = try_read_file("/etc/resolv.conf", 65536).value_or("");
  std::ranges::replace(text, '\t', ' ');
  for (const std::string& line : split(text, '\n')) {
    const Strings words = split(trim(line), ' ');
    const auto address = words.size() > 1 && words[0] == "nameserver" ? IpAddress::parse(words[1]) : std::nullopt;
    if (address && found.size() < kMostResolvers) found.push_back(*address);
  }
  return found.empty() ? std::vector{kLoopback} : found;
}

// The proxy answers lookups over TCP. Empty if it does not.
std::string ask_proxy(const ProxyHooks& proxy, const IpEndpoint& resolver, std::string_view query) {
  const Fd stream(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 5};
  ::setsockopt(stream.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const SocketAddress source = make_address({kLoopback, 0}, AF_INET);
  if (!proxy.diverts(resolver) || ::bind(stream.get(), source.get(), source.length) != 0) return "";
  const SocketAddress server =
      make_address({kLoopback, proxy.expect(local_endpoint(stream.get()).port, resolver)}, AF_INET);
  const std::string framed =
      std::string{static_cast<char>(query.size() >> 8U), static_cast<char>(query.size() & 0xffU)}.append(query);
  std::uint16_t length = 0;
  if (::connect(stream.get(), server.get(), server.length) != 0 ||
      ::send(stream.get(), framed.data(), framed.size(), MSG_NOSIGNAL) < 0 ||
      ::recv(stream.get(), &length, sizeof length, MSG_WAITALL) != sizeof length) {
    return "";
  }
  std::string answer(ntohs(length), '\0');
  return ::recv(stream.get(), answer.data(), answer.size(), MSG_WAITALL) == std::ssize(answer) ? answer : "";
}

void answer_lookup(const ProxyHooks& proxy, int socket) {
  std::array<char, kLargestLookup> query;
  SocketAddress asker{.length = sizeof(sockaddr_storage)};
  const ssize_t got = ::recvfrom(socket, query.data(), query.size(), MSG_DONTWAIT,
                                 reinterpret_cast<sockaddr*>(&asker.storage), &asker.length);
  if (got <= 0) return;
  const std::string answer = ask_proxy(proxy, local_endpoint(socket), {query.data(), static_cast<std::size_t>(got)});
  if (!answer.empty()) ::sendto(socket, answer.data(), answer.size(), MSG_DONTWAIT, asker.get(), asker.length);
}

Reply list_interfaces(Call& call, int socket) {
  auto asked = call.read<ifconf>(call.argument(2));
  std::vector<ifreq> found(
      std::min(kMostInterfaces, static_cast<std::size_t>(std::max(asked.ifc_len, 0)) / sizeof(ifreq)) + 1);
  ifconf own{.ifc_len = static_cast<int>((found.size() - 1) * sizeof(ifreq))};
  if (asked.ifc_req != nullptr) own.ifc_req = found.data();
  checked(::ioctl(socket, SIOCGIFCONF, &own));
  if (asked.ifc_req != nullptr)
    call.write(reinterpret_cast<std::uint64_t>(asked.ifc_req), found.data(), static_cast<std::size_t>(own.ifc_len));
  call.write(call.argument(2), &own.ifc_len, sizeof own.ifc_len);
  return {.repeatable = true};
}

}  // namespace

Fd UdpSockets::make(int family, int flags) {
  std::call_once(tried_, [this] {
    owned_ = UdpNamespace::create(proxy_ ? system_resolvers() : std::vector<IpAddress>{}, dns_);
    namespace_ = owned_.get();
    if (!dns_.empty()) resolver_.emplace(false, [this] { answer_lookups(); });
  });
  if (owned_) return checked(owned_->make_socket(family, flags));
  Fd socket = checked(Fd(::socket(family, flags | SOCK_CLOEXEC, 0)));
  tie_to_loopback(socket.get());
  // It reports ENOTCONN, but takes effect, and for good.
  if (::shutdown(socket.get(), SHUT_WR) != 0 && errno != ENOTCONN) throw CallError{errno};
  return socket;
}

bool UdpSockets::is_private(int socket) const {
  const UdpNamespace* made = namespace_;
  return made != nullptr && made->holds(socket);
}

bool UdpSockets::serves(const IpEndpoint& destination, int family) const {
  const Fd probe = owned_->make_socket(family, SOCK_DGRAM);
  const SocketAddress address = make_address(destination, family);
  return ::bind(probe.get(), address.get(), address.length) != 0 && errno == EADDRINUSE;
}

void UdpSockets::answer_lookups() const {
  constexpr int kMillisecondsBetweenChecks = 1000;
  std::vector<pollfd> sockets;
  for (const Fd& socket : dns_) sockets.push_back({socket.get(), POLLIN, 0});
  while (!thread_is_ending()) {
    if (::poll(sockets.data(), sockets.size(), kMillisecondsBetweenChecks) <= 0) continue;
    for (const pollfd& socket : sockets) {
      try {
        if (socket.revents != 0 && proxy_) answer_lookup(*proxy_, socket.fd);
      } catch (...) {
        continue;  // the asker tries again
      }
    }
  }
}

// A private socket knows only loopback, while netlink and procfs show the host's interfaces: Java fails on the
// difference. And the sandbox's user could change that namespace's. So questions go to the host, and nothing else
// passes.
Reply trap_interface_request(TrapContext& /*context*/, Call& call) {
  constexpr std::array<unsigned, 13> kQuestions{
      SIOCGIFNAME, SIOCGIFFLAGS,  SIOCGIFADDR,  SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK, SIOCGIFMETRIC,
      SIOCGIFMTU,  SIOCGIFHWADDR, SIOCGIFINDEX, SIOCGIFTXQLEN,  SIOCGIFMAP,     SIOCGIFCONF};
  const auto request = static_cast<unsigned>(call.argument(1));
  if (request == SIOCOUTQNSD) return Reply::proceed();
  if (std::ranges::count(kQuestions, request) == 0) return Reply::fail(EOPNOTSUPP);
  const Resolved given = resolve_descriptor(call, call.integer(0));
  if (!given.is(S_IFSOCK)) return Reply::fail(given.error != 0 ? given.error : ENOTTY);
  const Fd socket = checked(Fd(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  if (request == SIOCGIFCONF) return list_interfaces(call, socket.get());
  auto value = call.read<ifreq>(call.argument(2));
  checked(::ioctl(socket.get(), request, &value));
  call.write(call.argument(2), &value, sizeof value);
  return {.repeatable = true};
}

}  // namespace cordon
