#include <cstdint>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "policy/profile/check.h"
#include "policy/profile/json.h"
#include "policy/profile/profile.h"
#include "policy/profile/to_settings.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace cordon;
  const std::string text(reinterpret_cast<const char*>(data), size);
  const auto expanded = expand_variables(text, HostEnv{.home = "/home"}, "/work", "/tmp");
  if (text.find_first_of("~$") == std::string::npos && expanded != text) std::abort();

  const auto source = std::make_shared<const Source>();
  Node profile;
  try {
    profile = parse_document(text, source);
    check_document(profile, profile_shape());
    settings_from(profile);
  } catch (const Error&) {
    return 0;
  }
  // The plain form of a profile is a profile, with nothing left to ignore.
  Node again = parse_document(node_json(profile).dump(), source);
  if (!check_document(again, profile_shape()).empty()) std::abort();
  merge_into(profile, std::move(again));
  settings_from(profile);
  return 0;
}
