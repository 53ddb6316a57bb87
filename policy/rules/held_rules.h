#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// Why a protected file may not change in this way, or nothing if the change is harmless.
using HeldJudge = std::optional<std::string> (*)(std::string_view before, std::string_view after);

// For a file that is protected by default, and that its program saves by renaming another over it. A harmless change
// is applied, and any other waits for `cordon review`. Null if the file has no judge.
HeldJudge find_held_judge(std::string_view path);

}  // namespace cordon
