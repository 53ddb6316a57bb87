#include "proxy/tls/hello.h"

#include "base/byte_reader.h"

namespace cordon::proxy {
namespace {

using State = TlsHello::State;

constexpr char kFirstRecordType = 20;
constexpr char kLastRecordType = 24;
constexpr char kMajorVersion = 3;
constexpr std::size_t kHandshakeRecord = 22;
constexpr std::size_t kClientHello = 1;
constexpr std::size_t kServerNameExtension = 0;
constexpr std::size_t kMostRecords = 512;

// RFC 6066, section 3. Servers differ on which of two names counts, so there may be only one.
bool read_server_name(std::string_view extension, std::string& name) {
  ByteReader outer(extension);
  ByteReader list(outer.counted(2));
  const bool is_first = name.empty();
  const bool is_host_name = list.number(1) == 0;
  name = list.counted(2);
  return is_first && is_host_name && !name.empty() && list.left() == 0 && outer.left() == 0;
}

// RFC 8446, section 4.1.2.
TlsHello read_body(std::string_view body) {
  ByteReader hello(body);
  hello.bytes(2 + 32);  // version and random
  hello.counted(1);     // session
  hello.counted(2);     // cipher suites
  hello.counted(1);     // compression methods
  ByteReader extensions(hello.left() > 0 ? hello.counted(2) : "");
  TlsHello result{State::complete};
  while (extensions.left() > 0) {
    const std::size_t type = extensions.number(2);
    const std::string_view data = extensions.counted(2);
    if (type == kServerNameExtension && !read_server_name(data, result.server_name)) return {State::malformed};
  }
  return hello.overran() || extensions.overran() || hello.left() > 0 ? TlsHello{State::malformed} : result;
}

}  // namespace

TlsHello read_tls_hello(std::string_view bytes) {
  if (!bytes.empty() && (bytes[0] < kFirstRecordType || bytes[0] > kLastRecordType)) return {State::not_tls};
  if (bytes.size() > 1 && bytes[1] != kMajorVersion) return {State::not_tls};
  ByteReader records(bytes.substr(0, kLongestHello));
  std::string handshake;
  for (std::size_t count = 0; count < kMostRecords; ++count) {
    const std::size_t type = records.number(1);
    records.bytes(2);
    const std::string_view fragment = records.counted(2);
    if (records.overran()) return {bytes.size() >= kLongestHello ? State::malformed : State::incomplete};
    if (type != kHandshakeRecord || fragment.empty()) break;
    handshake += fragment;
    ByteReader message(handshake);
    if (message.number(1) != kClientHello) break;
    const std::string_view body = message.counted(3);
    if (!message.overran()) return read_body(body);
  }
  return {State::malformed};
}

}  // namespace cordon::proxy
