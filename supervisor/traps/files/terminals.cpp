// Pseudo-terminals and /dev/tty. Landlock cannot tell the sandbox's own from the user's others.
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/process_table.h"
#include "supervisor/traps/files/open.h"
#include "supervisor/traps/handlers.h"

namespace cordon {

bool is_own_terminal(const TrapContext& context, const Resolved& target) {
  if (!target.is(S_IFCHR)) return false;
  const std::lock_guard lock(context.mutex);
  const auto found = context.terminals.find(target.path);
  // Once the master is closed the number may go to another program, and the node held here loses its link.
  const auto held = found == context.terminals.end() ? std::nullopt : status_of(found->second.get());
  return held && held->st_nlink > 0 && same_file(*held, *target.status);
}

Reply open_pty_master(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target) {
  Reply reply = open_for_caller(context, call, request, target);
  unsigned index = 0;
  if (reply.fd && ::ioctl(reply.fd.get(), TIOCGPTN, &index) == 0) {
    const std::string slave = "/dev/pts/" + std::to_string(index);
    const std::lock_guard lock(context.mutex);
    context.terminals[slave] = open_path(slave, O_PATH);
  }
  return reply;
}

// /dev/tty means the opener's own terminal, and the supervisor's may be another.
Reply open_controlling_terminal(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target) {
  constexpr unsigned kPtyMajor = 136;
  const dev_t terminal = process_facts(call.thread()).value_or(ProcessFacts{}).terminal;
  if (terminal == 0) return Reply::fail(ENXIO);
  if (terminal == process_facts(::getpid()).value_or(ProcessFacts{}).terminal) {
    return open_for_caller(context, call, request, target);
  }
  if (major(terminal) != kPtyMajor) return Reply::fail(ENXIO);
  const std::string slave = "/dev/pts/" + std::to_string(minor(terminal));
  const Resolved device = resolve(call, context.keeper, AT_FDCWD, slave, LastLink::keep);
  return device.status ? open_for_caller(context, call, request, device) : Reply::fail(ENXIO);
}

Reply trap_open_pty_peer(TrapContext& context, Call& call) {
  const auto index = call.fd_field(call.integer(0), "tty-index");
  if (!index) return Reply::fail(ENOTTY);
  const Resolved slave = resolve(call, context.keeper, AT_FDCWD, "/dev/pts/" + std::to_string(*index), LastLink::keep);
  if (!is_own_terminal(context, slave)) return Reply::fail(EACCES);
  return open_for_caller(context, call, {.flags = call.integer(2) & ~(O_CREAT | O_TMPFILE)}, slave);
}

}  // namespace cordon
