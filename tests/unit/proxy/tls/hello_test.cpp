#include "proxy/tls/hello.h"
#include <random>
#include "base/text.h"
#include "tests/support/catch.h"
#include "tests/unit/proxy/counted_bytes.h"

using namespace cordon;
using namespace cordon::proxy;
using namespace std::string_literals;

namespace {

std::string server_name(const std::string& name) {
  return "\0\0"s + counted_bytes(2, counted_bytes(2, "\0"s + counted_bytes(2, name)));
}

std::string hello_with(const std::string& extensions, std::size_t record_size = 16384) {
  const std::string body = "\3\3" + std::string(32, 'r') + "\0\0\2\x13\1\1\0"s + counted_bytes(2, extensions);
  const std::string message = "\1" + counted_bytes(3, body);
  std::string records;
  for (std::size_t at = 0; at < message.size(); at += record_size) {
    records += "\x16\3\1" + counted_bytes(2, message.substr(at, record_size));
  }
  return records;
}

}  // namespace

TEST_CASE("the server name is found however the hello is cut into records") {
  for (std::size_t size = 1; size < 80; ++size) {
    const std::string hello = hello_with("\0\x17\0\0"s + server_name("api.test"), size);
    CHECK(read_tls_hello(hello).server_name == "api.test");
    for (std::size_t cut = 0; cut < hello.size(); cut += 3) {
      if (read_tls_hello(hello.substr(0, cut)).state != TlsHello::State::incomplete) FAIL(size << " " << cut);
    }
  }
  CHECK(read_tls_hello(hello_with("")).state == TlsHello::State::complete);
  CHECK(read_tls_hello("SSH-2.0").state == TlsHello::State::not_tls);
  const std::string endless = "\x16\3\1\xff\xff" + std::string(kLongestHello, '\1');
  for (const std::string& bad : {hello_with(server_name("a.test") + server_name("b.test")), hello_with("\0\0\0\x09x"s),
                                 "\x15\3\1\0\2\1\0"s + hello_with(server_name("a.test")), endless}) {
    CHECK(read_tls_hello(bad).state == TlsHello::State::malformed);
  }
}
