#pragma once

#include "supervisor/traps/context.h"

namespace cordon {

// Removes the SysV objects that the sandbox made, once it has ended.
void remove_ipc_objects(TrapContext& context);

}  // namespace cordon
