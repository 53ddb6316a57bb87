// The limits and scheduling of other processes.
#include "base/process_table.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

Reply proceed_for_member(const TrapContext& context, const Call& call, pid_t target) {
  if (target == 0 || target == call.thread() || descends_from(target, context.keeper)) return Reply::proceed();
  return Reply::fail(process_facts(target) ? EPERM : ESRCH);
}

}  // namespace

Reply trap_prlimit(TrapContext& context, Call& call) {
  if (call.argument(2) == 0) return Reply::proceed();
  return call.integer(1) == RLIMIT_LOCKS ? Reply::fail(EPERM) : proceed_for_member(context, call, call.integer(0));
}

Reply trap_scheduling(TrapContext& context, Call& call) {
  return proceed_for_member(context, call, call.integer(0));
}

// Both refuse a group or a user, which reaches outside.
Reply trap_setpriority(TrapContext& context, Call& call) {
  return call.integer(0) == PRIO_PROCESS ? proceed_for_member(context, call, call.integer(1)) : Reply::fail(EPERM);
}

Reply trap_ioprio_set(TrapContext& context, Call& call) {
  constexpr int kOneProcess = 1;
  return call.integer(0) == kOneProcess ? proceed_for_member(context, call, call.integer(1)) : Reply::fail(EPERM);
}

}  // namespace cordon
