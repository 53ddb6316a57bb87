#include <cstdlib>

#include "rollback/journal_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  cordon::path_in_line(input);
  cordon::state_in_line(input);
  const std::string line = cordon::before_line(input, {.mode = S_IFLNK, .target = input}, false) + "}";
  if (cordon::path_in_line(line) != input || cordon::state_in_line(line).target != input || cordon::is_by_others(line))
    std::abort();
  return 0;
}
