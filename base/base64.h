#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

std::string to_base64(std::string_view bytes);
// Only the one spelling that to_base64 writes is accepted.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace cordon
