#include <algorithm>
#include <cstdlib>

#include "rollback/diff.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t middle = std::min(input.find('|'), size);
  const std::string_view before = input.substr(0, middle);
  const std::string_view after = input.substr(std::min(middle + 1, size));
  if (cordon::unified_diff(before, after).empty() != (before == after)) std::abort();
  return 0;
}
