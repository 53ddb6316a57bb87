#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace cordon {

// The hunks of a unified diff with three lines of context, line by line, without line endings. It is a shortest one
// unless that takes over a thousand edits.
Strings unified_diff(std::string_view before, std::string_view after);

}  // namespace cordon
