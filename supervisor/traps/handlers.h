#pragma once

#include "supervisor/traps/context.h"

// Declares the handler of each row. They are defined in files/, net/ and process/.
namespace cordon {

#define TRAP(number, when, arguments, handler, may_continue) Reply handler(TrapContext& context, Call& call);
#define REFUSE(...)
#include "child/syscalls.def"

}  // namespace cordon
