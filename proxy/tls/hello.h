#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cordon::proxy {

inline constexpr std::size_t kLongestHello = std::size_t{32} << 10;

struct TlsHello {
  enum class State : std::uint8_t { incomplete, not_tls, malformed, complete };

  State state = State::incomplete;
  std::string server_name;  // as sent; empty if there is none
};

// Looks at the first bytes that a client sends. The hello may be spread over several records.
TlsHello read_tls_hello(std::string_view bytes);

}  // namespace cordon::proxy
