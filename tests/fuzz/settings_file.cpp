// The first byte chooses a format, and the rest is a file in it.
#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "policy/formats/fields.h"
#include "policy/formats/secrets.h"

using namespace cordon;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const auto format = static_cast<Format>(data[0] % (static_cast<unsigned>(Format::gradle) + 1));
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  try {
    // A copy is made by two passes, which must meet the same fields.
    const std::vector<Field> fields = read_fields(format, text);
    std::size_t next = 0;
    rewrite_fields(format, text, [&](Field& field) {
      if (next == fields.size() || field.key != fields[next++].key) std::abort();
      field.value = without_secrets(field.key, field.value);
      field.dropped = next % 3 == 0;
    });
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
