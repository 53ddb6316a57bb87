// The limits and scheduling of other processes.
#include "base/process_table.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

Reply proceed_for_member(const TrapContext& context, const Call& call, pid_t target) {
  if (target == 0 || target == call.thread() || descends_from(target, context.keeper)) return Reply::proceed();
  return Reply::fail(process_facts(target) ? EPERM : ESRCH);
}

// RLIMIT_LOCKS is the supervisor's mark, so it can be set only to what it is.
Reply keep_mark(const Call& call, std::uint64_t wanted_at, std::uint64_t old_at) {
  const auto wanted = call.read<rlimit>(wanted_at);
  rlimit now{};
  checked(::prlimit(call.thread(), RLIMIT_LOCKS, nullptr, &now));
  if (wanted.rlim_cur != now.rlim_cur || wanted.rlim_max != now.rlim_max) return Reply::fail(EPERM);
  if (old_at != 0) call.write(old_at, &now, sizeof now);
  return Reply::done();
}

}  // namespace

Reply trap_prlimit(TrapContext& context, Call& call) {
  if (call.argument(2) == 0) return Reply::proceed();
  if (call.integer(1) != RLIMIT_LOCKS) return proceed_for_member(context, call, call.integer(0));
  return call.integer(0) == 0 ? keep_mark(call, call.argument(2), call.argument(3)) : Reply::fail(EPERM);
}

Reply trap_set_mark(TrapContext& /*context*/, Call& call) {
  return keep_mark(call, call.argument(1), 0);
}

Reply trap_scheduling(TrapContext& context, Call& call) {
  return proceed_for_member(context, call, call.integer(0));
}

// Both refuse a user, or a group that reaches outside.
Reply trap_setpriority(TrapContext& context, Call& call) {
  if (call.integer(0) == PRIO_PGRP) {
    const pid_t group = call.integer(1) != 0 ? call.integer(1) : ::getpgid(call.thread());
    for (const ProcessFacts& process : all_processes()) {
      if (process.group == group && !descends_from(process.pid, context.keeper)) return Reply::fail(EPERM);
    }
    return group > 0 ? Reply::of(::setpriority(PRIO_PGRP, static_cast<id_t>(group), call.integer(2)))
                     : Reply::fail(ESRCH);
  }
  return call.integer(0) == PRIO_PROCESS ? proceed_for_member(context, call, call.integer(1)) : Reply::fail(EPERM);
}

Reply trap_ioprio_set(TrapContext& context, Call& call) {
  constexpr int kOneProcess = 1;
  return call.integer(0) == kOneProcess ? proceed_for_member(context, call, call.integer(1)) : Reply::fail(EPERM);
}

}  // namespace cordon
