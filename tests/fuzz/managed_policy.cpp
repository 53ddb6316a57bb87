#include <cstdint>
#include <cstdlib>

#include "policy/build/managed.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace cordon;
  Ceiling ceiling;
  try {
    ceiling =
        read_ceiling("policy.json", {reinterpret_cast<const char*>(data), size}, {"/home/a", "a", "7", "/work"}, false);
  } catch (const Error&) {
    return 0;
  }
  // Whatever is left of a wildcard lies under the ceiling.
  for (const HostPattern& part : hosts_within(ceiling, {.kind = HostPattern::Kind::any})) {
    if (above_ceiling(&ceiling, {Right::Kind::host, part.text()})) std::abort();
  }
  return 0;
}
