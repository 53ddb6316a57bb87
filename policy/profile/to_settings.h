#pragma once

#include "policy/profile/document.h"
#include "policy/profile/settings.h"

namespace cordon {

// From rules that check_document has passed. Throws Error for what only the merged whole can show.
Settings settings_from(const Node& rules);

}  // namespace cordon
