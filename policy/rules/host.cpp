#include "policy/rules/host.h"

#include <arpa/inet.h>
#include <idn2.h>

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kLongestSpelling = 1024;
constexpr std::size_t kLongestName = 253;
constexpr std::size_t kLongestLabel = 63;

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

bool has_space_or_control(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c == 0x7f; });
}

// Empty if IDNA refuses the name.
std::string to_ascii(const std::string& name) {
  if (is_ascii(name)) return to_lower(name);
  if (!is_utf8(name)) return "";
  char* converted = nullptr;
  if (::idn2_to_ascii_8z(name.c_str(), &converted, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) != IDN2_OK) return "";
  const std::unique_ptr<char, void (*)(void*)> owner(converted, ::idn2_free);
  return to_lower(converted);
}

bool is_domain_name(std::string_view name) {
  if (name.empty() || name.size() > kLongestName) return false;
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != kNone) return false;
  if (name.starts_with('.') || name.ends_with('.') || contains(name, "..")) return false;
  return std::ranges::all_of(split(name, '.'), [](const std::string& label) { return label.size() <= kLongestLabel; });
}

// Resolvers read such a name as an address, so it has to be one.
bool ends_in_number(std::string_view name) {
  const std::string_view label = name.substr(name.rfind('.') + 1);
  if (label.starts_with("0x")) return label.find_first_not_of("0123456789abcdef", 2) == kNone;
  return label.find_first_not_of("0123456789") == kNone;
}

struct Authority {
  std::string_view host;
  std::uint16_t port = 0;
};

std::optional<Authority> split_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const bool has_port = colon != kNone && colon > 0 && (text[colon - 1] == ']' || text.find(':') == colon);
  if (!has_port) return Authority{text};
  const auto port = parse_port(text.substr(colon + 1));
  if (!port) return std::nullopt;
  return Authority{text.substr(0, colon), *port};
}

bool share_prefix(const IpAddress& a, const IpAddress& b, unsigned bits) {
  const unsigned whole = bits / 8;
  if (!std::equal(a.bytes.begin(), a.bytes.begin() + whole, b.bytes.begin())) return false;
  return bits % 8 == 0 || (a.bytes[whole] ^ b.bytes[whole]) >> (8 - bits % 8) == 0;
}

std::optional<HostPattern> parse_block(std::string_view address, std::string_view suffix) {
  const auto parsed = IpAddress::parse(std::string(address));
  const auto rest = split_port(suffix);
  if (!parsed || !rest) return std::nullopt;
  const auto bits = parse_unsigned(rest->host);
  const unsigned skipped = contains(address, ":") ? 0 : 96;
  if (!bits || *bits > 128 - skipped || (parsed->is_v4() && skipped == 0)) return std::nullopt;
  return HostPattern{HostPattern::Kind::block, Host::of(*parsed), static_cast<unsigned>(*bits) + skipped, rest->port};
}

}  // namespace

std::optional<Host> Host::parse(std::string_view text) {
  if (text.size() > kLongestSpelling || has_space_or_control(text)) return std::nullopt;
  if (contains(text, ":")) {
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    const auto six = IpAddress::parse(std::string(text));
    return six ? std::optional(of(*six)) : std::nullopt;
  }
  std::string ascii = to_ascii(std::string(text));
  if (ascii.ends_with('.')) ascii.pop_back();
  if (!is_domain_name(ascii)) return std::nullopt;
  if (!ends_in_number(ascii)) return Host{ascii};
  in_addr four{};
  if (::inet_aton(ascii.c_str(), &four) == 0) return std::nullopt;
  return of(IpAddress::v4(ntohl(four.s_addr)));
}

bool Host::is_local() const {
  if (address) return address->is_loopback() || address->is_unspecified();
  return name == "localhost" || name.ends_with(".localhost");
}

std::string Host::bracketed() const {
  return address && !address->is_v4() ? "[" + name + "]" : name;
}

std::optional<HostPort> HostPort::parse(std::string_view authority, std::uint16_t default_port) {
  const auto parts = split_port(authority);
  if (!parts || (contains(parts->host, ":") && !parts->host.starts_with('['))) return std::nullopt;
  const auto parsed = Host::parse(parts->host);
  const std::uint16_t number = parts->port != 0 ? parts->port : default_port;
  if (!parsed || number == 0) return std::nullopt;
  return HostPort{*parsed, number};
}

std::string HostPort::text() const {
  return host.bracketed() + ":" + std::to_string(port);
}

std::optional<Url> Url::parse(std::string_view text) {
  const std::size_t scheme_end = text.find("://");
  if (scheme_end == kNone || has_space_or_control(text) || contains(text, "#")) return std::nullopt;
  const std::string scheme = to_lower(text.substr(0, scheme_end));
  if (scheme != "http" && scheme != "https") return std::nullopt;
  text.remove_prefix(scheme_end + 3);

  Url url{.tls = scheme == "https"};
  std::string_view server_text = text.substr(0, text.find_first_of("/?"));
  url.target = text.substr(server_text.size());
  if (!url.target.starts_with('/')) url.target.insert(0, "/");
  if (const std::size_t at = server_text.rfind('@'); at != kNone) {
    url.userinfo = server_text.substr(0, at);
    server_text.remove_prefix(at + 1);
  }
  const auto parsed = HostPort::parse(server_text, url.tls ? 443 : 80);
  if (!parsed) return std::nullopt;
  url.server = *parsed;
  return url;
}

std::string Url::authority() const {
  return server.port == (tls ? 443 : 80) ? server.host.bracketed() : server.text();
}

std::string Url::origin() const {
  return (tls ? "https://" : "http://") + authority();
}

std::string_view Url::path() const {
  return std::string_view(target).substr(0, target.find('?'));
}

std::optional<HostPattern> HostPattern::parse(std::string_view text) {
  if (const std::size_t slash = text.find('/'); slash != kNone) {
    return parse_block(text.substr(0, slash), text.substr(slash + 1));
  }
  const auto parts = split_port(text);
  if (!parts) return std::nullopt;
  if (parts->host == "*") return HostPattern{.kind = Kind::any, .port = parts->port};
  const bool wildcard = parts->host.starts_with("*.");
  const auto parsed = Host::parse(parts->host.substr(wildcard ? 2 : 0));
  if (!parsed || (wildcard && parsed->address)) return std::nullopt;
  return HostPattern{.kind = wildcard ? Kind::subdomains : Kind::exact, .host = *parsed, .port = parts->port};
}

bool HostPattern::matches(const Host& candidate) const {
  switch (kind) {
    case Kind::exact:
      return candidate == host;
    case Kind::subdomains:
      return !candidate.address && candidate.name.ends_with("." + host.name);
    case Kind::block:
      return candidate.address && share_prefix(*candidate.address, *host.address, prefix_bits);
    case Kind::any:
      break;
  }
  return true;
}

bool HostPattern::matches(const HostPort& candidate) const {
  return (port == 0 || port == candidate.port) && matches(candidate.host);
}

std::string HostPattern::text() const {
  const std::string suffix = port == 0 ? "" : ":" + std::to_string(port);
  if (kind == Kind::any) return "*" + suffix;
  if (kind == Kind::block) {
    return host.name + "/" + std::to_string(prefix_bits - (host.address->is_v4() ? 96 : 0)) + suffix;
  }
  return (kind == Kind::subdomains ? "*." : "") + host.bracketed() + suffix;
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const auto number = parse_unsigned(text);
  if (!number || *number == 0 || *number > 65535) return std::nullopt;
  return static_cast<std::uint16_t>(*number);
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      bytes += text[i];
      continue;
    }
    const auto value = i + 2 < text.size() ? parse_unsigned(text.substr(i + 1, 2), 16) : std::nullopt;
    if (!value) return std::nullopt;
    bytes += static_cast<char>(*value);
    i += 2;
  }
  return bytes;
}

std::string percent_encode(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size() * 3);  // so that growing leaves no copy of a secret behind
  for (const char c : bytes) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (plain || std::string_view("-._~").find(c) != kNone) {
      text += c;
    } else {
      text += "%" + to_upper(to_hex({&c, 1}));
    }
  }
  return text;
}

}  // namespace cordon
