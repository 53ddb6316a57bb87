#include "supervisor/traps/net/udp_namespace.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <string>

#include "policy/rules/sockets.h"
#include "supervisor/traps/net/socket_calls.h"

// clone, under the name that no sanitizer takes for a fork.
extern "C" int plain_clone(int (*work)(void*), void* stack, int flags, void* argument, ...) __asm__("__clone");

namespace cordon {
namespace {

struct SystemCall {
  long number;
  long a = 0, b = 0, c = 0;
  long result = 0;  // a negative errno on failure
};

// Ends at the first failure.
__attribute__((no_sanitize("address", "thread", "undefined"))) int make_calls(void* first) {
  for (auto* call = static_cast<SystemCall*>(first); call->number >= 0; ++call) {
    call->result = ::syscall(call->number, call->a, call->b, call->c);
    if (call->result >= 0) continue;
    call->result = -errno;
    break;
  }
  return 0;
}

// A process with threads cannot change its user namespace. So a child makes the calls, in our memory and with our
// descriptors. False, with errno set, unless all succeed.
bool make_in_child(std::vector<SystemCall>& calls, int namespaces = 0) {
  constexpr std::size_t kStackBytes = 65536;
  std::vector<char> stack(kStackBytes);
  for (SystemCall& call : calls) call.result = -ECANCELED;
  calls.push_back({-1});
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child = plain_clone(make_calls, stack.data() + kStackBytes,
                                  CLONE_VM | CLONE_VFORK | CLONE_FILES | namespaces, calls.data());
  const int error = errno;
  if (child > 0) ::waitpid(child, nullptr, __WALL);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  calls.pop_back();
  errno = child < 0 ? error : static_cast<int>(-calls.back().result);
  return child > 0 && calls.back().result >= 0;
}

long word(const void* pointer) {
  return reinterpret_cast<long>(pointer);
}

Fd descriptor_of(const SystemCall& call) {
  return Fd(call.result < 0 ? -1 : static_cast<int>(call.result));
}

std::uint64_t cookie_of(int socket) {
  std::uint64_t cookie = 0;
  socklen_t length = sizeof cookie;
  ::getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &length);
  return cookie;
}

}  // namespace

std::unique_ptr<UdpNamespace> UdpNamespace::create(const std::vector<IpAddress>& resolvers, std::vector<Fd>& dns) {
  std::vector<SystemCall> opens{{SYS_openat, AT_FDCWD, word("/proc/self/ns/user"), O_RDONLY | O_CLOEXEC},
                                {SYS_openat, AT_FDCWD, word("/proc/self/ns/net"), O_RDONLY | O_CLOEXEC},
                                {SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC}};
  const bool opened = make_in_child(opens, CLONE_NEWUSER | CLONE_NEWNET);
  auto made = std::make_unique<UdpNamespace>();
  made->user_ = descriptor_of(opens[0]);
  made->network_ = descriptor_of(opens[1]);
  const Fd control = descriptor_of(opens[2]);
  made->cookie_ = cookie_of(control.get());
  // The owner of a user namespace has every capability in it, even from outside.
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  if (!opened || made->cookie_ == 0 || ::ioctl(control.get(), SIOCSIFFLAGS, &loopback) != 0) return nullptr;
  if (!made->make_socket(AF_INET, SOCK_DGRAM)) return nullptr;  // setns may be refused
  for (const IpAddress& resolver : resolvers) {
    const int family = resolver.is_v4() ? AF_INET : AF_INET6;
    Fd socket = made->make_socket(family, SOCK_DGRAM);
    const SocketAddress address = make_address({resolver, kDnsPort}, family);
    if (!resolver.is_loopback() && family == AF_INET) {
      // SIOCSIFADDR takes the whole network of the address's class, until the mask says otherwise.
      ifreq alias{};
      ("lo:" + std::to_string(dns.size())).copy(alias.ifr_name, IFNAMSIZ - 1);
      std::memcpy(&alias.ifr_addr, address.get(), sizeof alias.ifr_addr);
      ::ioctl(control.get(), SIOCSIFADDR, &alias);
      std::memcpy(&alias.ifr_netmask, make_address({IpAddress::v4(INADDR_BROADCAST), 0}, family).get(),
                  sizeof(sockaddr));
      ::ioctl(control.get(), SIOCSIFNETMASK, &alias);
    } else if (!resolver.is_loopback()) {
      struct {
        decltype(IpAddress::bytes) address;
        std::uint32_t prefix;
        int interface;
      } added{resolver.bytes, 128, 1};  // in6_ifreq
      ::ioctl(socket.get(), SIOCSIFADDR, &added);
    }
    const int on = 1;  // a new IPv6 address is not ready at once
    ::setsockopt(socket.get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof on);
    if (::bind(socket.get(), address.get(), address.length) == 0) dns.push_back(std::move(socket));
  }
  return made;
}

Fd UdpNamespace::make_socket(int family, int flags) const {
  std::vector<SystemCall> calls{{SYS_setns, user_.get(), CLONE_NEWUSER},
                                {SYS_setns, network_.get(), CLONE_NEWNET},
                                {SYS_socket, family, flags | SOCK_CLOEXEC}};
  return make_in_child(calls) ? descriptor_of(calls.back()) : Fd();
}

bool UdpNamespace::holds(int socket) const {
  return cookie_of(socket) == cookie_;
}

}  // namespace cordon
