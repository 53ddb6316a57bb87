#include "supervisor/traps/files/plain_read.h"

#include <seccomp.h>

#include "base/path.h"

namespace cordon {

bool is_plain_read(const TrapContext& context, Call& call) {
  const bool at = call.number() == SCMP_SYS(openat);
  if ((!at && call.number() != SCMP_SYS(open)) || context.plan.supervisor_opens_all()) return false;
  if ((call.integer(at ? 2 : 1) & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0) return false;
  std::string path;
  try {
    path = spell_from_root(call, at ? call.integer(0) : AT_FDCWD, call.string(at ? 1 : 0));
  } catch (const CallError& failure) {
    return failure.error == EACCES;  // the program may be executed but not read, and its memory is closed too
  }
  if (path.empty() || is_within(path, "/dev")) return false;
  // With no symlink on the way, the spelling is the canonical path.
  if (!Fd(open_without_links(AT_FDCWD, path.c_str(), O_PATH))) return errno == ENOENT;
  path = lexical_path(path);
  if (context.services.adjusts && context.services.adjusts(path)) return false;
  const FileDecision decision = decide_file(context.files(), path, Access::read);
  return decision.allowed() && context.plan.landlock_reads(decision.grant) && !is_within(path, "/dev");
}

}  // namespace cordon
