#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ip_address.h"

namespace cordon {

// A name or address in its one normal spelling. This is the value that is checked, recorded and dialled.
struct Host {
  std::string name;  // lower-case ASCII without a trailing dot, or the address's text
  std::optional<IpAddress> address;

  // Takes any case, a trailing dot, Unicode (IDNA 2008), brackets, and the octal, hex and short forms of IPv4.
  static std::optional<Host> parse(std::string_view text);
  static Host of(const IpAddress& address) { return {address.text(), address}; }

  // By its spelling alone: a loopback or unspecified address, `localhost`, or a name under it.
  bool is_local() const;
  std::string bracketed() const;

  bool operator==(const Host& other) const { return name == other.name; }
};

struct HostPort {
  Host host;
  std::uint16_t port = 0;

  // The port may be left out unless `default_port` is 0.
  static std::optional<HostPort> parse(std::string_view authority, std::uint16_t default_port);
  std::string text() const;

  bool operator==(const HostPort&) const = default;
};

// An http or https URL.
struct Url {
  bool tls = false;
  std::string userinfo;  // still percent-encoded
  HostPort server;
  std::string target;  // the path and query as written; starts with a slash

  static std::optional<Url> parse(std::string_view text);
  std::string authority() const;  // without the scheme's own port
  std::string origin() const;
  std::string_view path() const;
};

// `example.com`, `*.example.com`, `*`, an address or a CIDR block, each with an optional port.
struct HostPattern {
  enum class Kind : std::uint8_t { exact, subdomains, block, any };

  Kind kind = Kind::exact;
  Host host;
  unsigned prefix_bits = 0;  // of a block, counted in the IPv6-mapped form
  std::uint16_t port = 0;    // 0 for any

  static std::optional<HostPattern> parse(std::string_view text);
  bool matches(const Host& candidate) const;
  bool matches(const HostPort& candidate) const;
  std::string text() const;
};

std::optional<std::uint16_t> parse_port(std::string_view text);  // 1 to 65535
std::optional<std::string> percent_decode(std::string_view text);
std::string percent_encode(std::string_view bytes);

}  // namespace cordon
