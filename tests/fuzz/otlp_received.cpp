#include <cstdint>

#include "audit/export/received.h"
#include "base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace cordon;
  try {
    verify_received({reinterpret_cast<const char*>(data), size}, KeyRing(""), [](const RunCheck&, int) {});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
