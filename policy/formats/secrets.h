#pragma once

#include <optional>
#include <string>
#include <string_view>

// Which parts of a setting are secret. No format says so: these go by the setting's name and the value's shape.
namespace cordon {

// Long enough for an application that checks a key's length.
inline constexpr std::string_view kMaskedValue = "masked-by-cordon-not-the-real-secret";

// Whether `text` holds a long stretch such as a generator makes, and a person does not.
bool looks_random(std::string_view text);

// The user and password of a URL, as places in the text that holds it.
struct UrlLogin {
  std::size_t start = 0;
  std::size_t colon = 0;  // `end` if there is no password
  std::size_t end = 0;    // of the @
};
// `url` starts at or before the scheme, and holds no space.
std::optional<UrlLogin> find_url_login(std::string_view url);

// `value` with kMaskedValue for each secret in it. A URL keeps its server. `key` is a Field's. Phantoms stay.
std::string without_secrets(std::string_view key, std::string_view value);

}  // namespace cordon
