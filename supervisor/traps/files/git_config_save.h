#pragma once

#include "supervisor/traps/files/guard.h"

namespace cordon {

// git saves its config by renaming a lock file over it. The sandbox may still hold that file open, so what was
// checked is written to a new one.
Reply replace_git_config(TrapContext& context, Call& call, const Resolved& source, const Resolved& target,
                         const FileDecision& decision);

}  // namespace cordon
