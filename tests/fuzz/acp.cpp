#include "supervisor/acp.h"

#include <cstdint>
#include <cstdlib>

using namespace cordon;

// What passes is one line, and would pass again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  acp_for_agent(text);
  const std::string passed = acp_for_editor(text).for_editor;
  if (!passed.empty() && (passed.find('\n') != passed.size() - 1 || acp_for_editor(passed).for_editor.empty()))
    std::abort();
  return 0;
}
