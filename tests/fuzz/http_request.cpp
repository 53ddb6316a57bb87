#include <cstdlib>

#include "proxy/http/http.h"
#include "proxy/http/refusal.h"

using namespace cordon::proxy;

// A head that is accepted is passed on as the same lines, so nothing in it can start a field or a request.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string input(reinterpret_cast<const char*>(data), size);
  HttpReader reader(HttpReader::Kind::request, 4096);
  try {
    if (!reader.take_head(input)) return 0;
    reader.take_body(input);
  } catch (const Refusal&) {
    return 0;
  }
  std::size_t breaks = 0;
  for (const char c : reader.head().serialise()) breaks += c == '\r' || c == '\n' || c == '\0' ? 1 : 0;
  if (breaks != 2 * (reader.head().fields.size() + 2)) std::abort();
  return 0;
}
