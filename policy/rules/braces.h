#pragma once

#include <optional>
#include <string_view>

#include "base/text.h"

namespace cordon {

// `a{b,c}` gives `ab` and `ac`, as in a shell. Empty past 256 alternatives.
std::optional<Strings> expand_braces(std::string_view glob);

}  // namespace cordon
