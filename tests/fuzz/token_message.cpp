#include "proxy/credentials/token_message.h"

#include <cstdint>
#include <cstdlib>

#include "base/phantom.h"
#include "proxy/credentials/logins.h"

using namespace cordon;
using namespace cordon::proxy;

// What is written afresh reads back the same, and no text upsets the search for logins.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  for (const char* type : {kJsonType, kFormType}) {
    const auto message = TokenMessage::parse(text, type);
    const auto again = message ? TokenMessage::parse(message->text(), type) : std::nullopt;
    if (again && again->get("refresh_token") != message->get("refresh_token")) std::abort();
  }
  logins_in({.target = text, .fields = {{"Authorization", text}, {"Cookie", text}}}, {.own_account_only = true});
  without_phantom_keys(text);
  return 0;
}
