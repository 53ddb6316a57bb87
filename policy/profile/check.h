#pragma once

#include "base/text.h"
#include "policy/profile/document.h"
#include "policy/profile/keys.h"

namespace cordon {

// Holds a parsed file to the table of keys, and leaves it in its plain form: no nulls, aliases, conditions or
// keys that cordon does not implement. Returns the keys that deserve a notice. Throws Error.
Strings check_document(Node& document, const Shape& shape);

}  // namespace cordon
