#pragma once

#include <netinet/in.h>

#include <cstring>

#include "base/ip_address.h"

namespace cordon::proxy {

// An IpEndpoint as the socket calls take and give it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  SocketAddress() = default;
  SocketAddress(const void* address, socklen_t size) : length(size) { std::memcpy(&storage, address, size); }

  static SocketAddress of(const IpEndpoint& endpoint) {
    if (endpoint.address.is_v4()) {
      const sockaddr_in four{AF_INET, htons(endpoint.port), {htonl(endpoint.address.to_v4())}};
      return {&four, sizeof four};
    }
    sockaddr_in6 six{AF_INET6, htons(endpoint.port)};
    std::memcpy(&six.sin6_addr, endpoint.address.bytes.data(), sizeof six.sin6_addr);
    return {&six, sizeof six};
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  IpEndpoint endpoint() const {
    if (storage.ss_family == AF_INET) {
      sockaddr_in four{};
      std::memcpy(&four, &storage, sizeof four);
      return {IpAddress::v4(ntohl(four.sin_addr.s_addr)), ntohs(four.sin_port)};
    }
    sockaddr_in6 six{};
    std::memcpy(&six, &storage, sizeof six);
    IpEndpoint result{.port = ntohs(six.sin6_port)};
    std::memcpy(result.address.bytes.data(), &six.sin6_addr, sizeof six.sin6_addr);
    return result;
  }
};

}  // namespace cordon::proxy
