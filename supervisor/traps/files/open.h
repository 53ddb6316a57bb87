#pragma once

#include <string>

#include "supervisor/traps/context.h"

namespace cordon {

struct OpenRequest {
  int directory = AT_FDCWD;
  std::string path;
  int flags = 0;
  mode_t mode = 0;
  std::uint64_t resolve = 0;
  bool flags_in_memory = false;

  bool has(int flag) const { return (flags & flag) == flag; }
  bool reads() const { return (flags & O_ACCMODE) != O_WRONLY; }
  bool writes() const { return (flags & O_ACCMODE) != O_RDONLY || has(O_TRUNC); }
};

// Makes an open that has been checked, and gives the caller the descriptor.
Reply open_for_caller(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target);

// In terminals.cpp.
Reply open_pty_master(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target);
Reply open_controlling_terminal(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target);
bool is_own_terminal(const TrapContext& context, const Resolved& target);

// In procfs.cpp.
bool is_safe_to_open_for_caller(const TrapContext& context, const Resolved& target);
bool may_write_proc_entry(const TrapContext& context, Caller& caller, const Resolved& target);

}  // namespace cordon
