#pragma once

#include "supervisor/traps/context.h"

namespace cordon {

// True for an open that only reads, that Landlock will answer rightly by itself, and about which there is nothing to
// report. Under --watch all that is nearly every trap. It needs no lock, and a wrong answer gives no access.
bool is_plain_read(const TrapContext& context, Call& call);

}  // namespace cordon
