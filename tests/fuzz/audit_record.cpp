// Everything in audit/ that reads bytes from a stranger or a sandbox.
#include <sys/mman.h>

#include <cstdlib>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/ledger_head.h"
#include "audit/read/summary.h"
#include "audit/verify/proof.h"
#include "base/error.h"
#include "base/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cordon;
  const std::string input(reinterpret_cast<const char*>(data), size);

  const std::string line = Chain().next_line(Event("x").argv("argv", split(input, '\0')).url("url", input));
  if (line.find('\n') != line.size() - 1 || !parse_object(line).is_object()) std::abort();

  view_event(input);
  verify_proof(input, KeyRing());
  const Fd file(::memfd_create("bundle", 0));
  write_all(file.get(), input);
  verify_bundle(file.get(), KeyRing());
  try {
    Checkpoint::parse(input);
  } catch (const Error&) {
    try {
      LedgerHead::open(input, KeyRing());
      std::abort();  // no key is known
    } catch (const Error&) {
      return 0;
    }
  }
  return 0;
}
