#pragma once

#include <cstdlib>
#include <string_view>

#include "tests/support/stage.h"

namespace cordon::test {

inline void skip_if_sanitized(const std::string& why) {
  const char* host = std::getenv("CORDON_TEST_HOST");
  if (host != nullptr && host == std::string_view("sanitized")) skip("not in a sanitized build: " + why);
}

}  // namespace cordon::test
