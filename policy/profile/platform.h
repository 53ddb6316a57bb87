#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// Judges one `when` of a profile: [!]SYSTEM[:DISTRIBUTION[-like][:[COMPARISON]VERSION[:VARIANT]]].
// Empty if it is malformed. `os_release` gives the text of that file, and is called only if it is needed.
std::optional<bool> platform_matches(std::string_view condition, const std::function<std::string()>& os_release);

std::string read_os_release();

}  // namespace cordon
