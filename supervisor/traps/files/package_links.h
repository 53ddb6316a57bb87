#pragma once

#include "supervisor/traps/context.h"

namespace cordon {

// pnpm, bun and uv install a package by hard links to their store, so an edit here would change every project of the
// user's. This gives the name a file of its own first, and then throws Restart. Call it once the write is allowed.
void unlink_from_store(const Call& call, const Resolved& target);

}  // namespace cordon
