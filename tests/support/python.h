#pragma once

#include <string>

#include "base/file.h"
#include "tests/support/stage.h"

namespace cordon::test {

// The text of tests/data/python/NAME. It is handed to `python3 -c`, since a sandbox may not read the file.
inline std::string python_file(const std::string& name) {
  return read_file(source_path("tests/data/python/" + name), 1 << 20);
}

// Imports the usual modules, and defines `attempt`, `call`, `write`, `home` and `outside`.
inline std::string python_prelude() {
  return python_file("prelude.py");
}

}  // namespace cordon::test
