#pragma once

namespace cordon {

// Zeroes this process's heap, its stacks, its first arguments and environment, and all else that is private and has no
// file behind it. The caller must be the only thread, with signals blocked, on a stack that is a shared mapping.
// From then on it may use that stack and plain system calls, and nothing else of libc.
void wipe_private_memory();

// False if a library that was preloaded into cordon, such as faketime's, has replaced a function that the keeper calls
// afterwards. That library needs its memory.
bool survives_wipe();

}  // namespace cordon
