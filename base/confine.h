#pragma once

#include <functional>

#include "base/text.h"

namespace cordon {

struct ThreadRights {
  Strings readable;  // files and trees; one that is missing is passed over
  bool opens_sockets = false;
};

// For a thread that parses a sandbox's bytes. It, and each thread that it starts, keeps its open descriptors and
// `rights`. It loses its capabilities, and cannot open or change another file, start a program, or signal or trace
// another process. Work that needs more is posted to a thread that was started elsewhere.
// The rights are the same on every Landlock ABI. A kernel without Landlock or seccomp leaves that part out.
// Throws Error.
void confine_thread(const ThreadRights& rights = {});

// Does `work` on a new thread named "parser" that has no rights, and waits for it. Throws Error, and whatever `work`
// throws.
void run_confined(const std::function<void()>& work);

}  // namespace cordon
