#include "proxy/tls/hello.h"

#include <cstdlib>

using namespace cordon::proxy;

// Once a verdict is reached, later bytes do not change it, and no client can keep the proxy waiting past the limit.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const TlsHello whole = read_tls_hello(bytes);
  const TlsHello early = read_tls_hello(bytes.substr(0, size / 2));
  const bool decided_early = early.state != TlsHello::State::incomplete;
  if (decided_early && (early.state != whole.state || early.server_name != whole.server_name)) std::abort();
  if (size >= kLongestHello && whole.state == TlsHello::State::incomplete) std::abort();
  return 0;
}
