#pragma once

#include <string_view>

#include "base/fd.h"

namespace cordon {

// A file without a name that holds `text`, as if opened with `flags`. One for reading alone is sealed.
// `label` shows in /proc. Empty on failure, with errno set.
Fd memory_file(std::string_view text, int flags, const char* label = "copy");

}  // namespace cordon
