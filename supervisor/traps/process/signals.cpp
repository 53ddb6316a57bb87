// UNTIL Linux 6.12: Landlock cannot keep signals within the sandbox, so these do.
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <csignal>
#include <limits>

#include "base/process_table.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

[[noreturn]] void refuse_signal(pid_t target) {
  const std::string what = (target < 0 ? "process group " : "process ") + std::to_string(std::abs(target));
  throw Refusal{{Operation::signal, what, {.rule = Rule::outside_process, .reason = "it is outside the sandbox"}},
                Access::none,
                EPERM};
}

void require_member(const TrapContext& context, const Call& call, pid_t target) {
  if (target == call.thread() || descends_from(target, context.keeper)) return;
  if (!process_facts(target)) throw CallError{ESRCH};
  refuse_signal(target);
}

struct Audience {
  std::vector<pid_t> members;
  bool outsiders = false;
};

// `group` 0 stands for every process.
Audience audience_of(const TrapContext& context, pid_t group) {
  Audience audience;
  for (const ProcessFacts& process : all_processes()) {
    if (group != 0 && process.group != group) continue;
    if (descends_from(process.pid, context.keeper)) {
      audience.members.push_back(process.pid);
    } else if (process_facts(process.pid)) {
      audience.outsiders = true;
    }
  }
  return audience;
}

void require_owner(TrapContext& context, Call& call, pid_t owner) {
  if (owner > 0) require_member(context, call, owner);
  if (owner < 0 && (owner == std::numeric_limits<pid_t>::min() || audience_of(context, -owner).outsiders)) {
    throw CallError{EPERM};
  }
}

// On a terminal this makes the foreground job the owner, and that job may have members outside.
Fd copy_unless_terminal(Call& call) {
  Fd file = call.copy_fd(call.integer(0));
  if (::isatty(file.get()) != 0) throw CallError{EPERM};
  return file;
}

}  // namespace

Reply trap_kill(TrapContext& context, Call& call) {
  const pid_t target = call.integer(0);
  if (target > 0) {
    require_member(context, call, target);
    return Reply::proceed();
  }
  if (target == std::numeric_limits<pid_t>::min()) return Reply::fail(ESRCH);
  const pid_t own_group = process_facts(call.thread()).value_or(ProcessFacts{.group = -1}).group;
  Audience audience = audience_of(context, target == -1 ? 0 : target == 0 ? own_group : -target);
  if (target == -1) std::erase(audience.members, call.process());
  if (audience.members.empty() && audience.outsiders) refuse_signal(target);
  // The caller's own group may change before the kernel looks, so only a group named by number is left to it.
  if (target < -1 && !audience.outsiders) return Reply::proceed();
  long result = -ESRCH;
  for (const pid_t member : audience.members) {
    if (::kill(member, call.integer(1)) == 0) {
      result = 0;
    } else if (errno == EINVAL) {
      return Reply::fail(EINVAL);
    }
  }
  return Reply::done(result);
}

// The first argument names a process or thread, and any other can only narrow it.
Reply trap_directed_signal(TrapContext& context, Call& call) {
  if (call.integer(0) > 0) require_member(context, call, call.integer(0));
  return call.integer(0) > 0 ? Reply::proceed() : Reply::fail(EINVAL);
}

// The descriptor could be swapped after the check, so the supervisor sends the signal.
Reply trap_pidfd_signal(TrapContext& context, Call& call) {
  const auto target = call.fd_field(call.integer(0), "Pid");
  if (!target || *target == 0) return Reply::fail(ESRCH);
  if (call.integer(3) != 0) return Reply::fail(EINVAL);
  require_member(context, call, static_cast<pid_t>(*target));
  return Reply::of(::kill(static_cast<pid_t>(*target), call.integer(1)));
}

Reply trap_set_owner(TrapContext& context, Call& call) {
  require_owner(context, call, call.integer(2));
  return Reply::proceed();
}

Reply trap_set_owner_extended(TrapContext& context, Call& call) {
  const auto owner = call.read<f_owner_ex>(call.argument(2));
  if (owner.pid < 0) return Reply::fail(ESRCH);
  require_owner(context, call, owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid);
  return Reply::of(::fcntl(call.copy_fd(call.integer(0)).get(), F_SETOWN_EX, &owner));
}

Reply trap_set_socket_owner(TrapContext& context, Call& call) {
  const auto owner = call.read<pid_t>(call.argument(2));
  require_owner(context, call, owner);
  return Reply::of(::ioctl(call.copy_fd(call.integer(0)).get(), FIOSETOWN, &owner));
}

Reply trap_set_async_flag(TrapContext& /*context*/, Call& call) {
  return Reply::of(::fcntl(copy_unless_terminal(call).get(), F_SETFL, call.integer(2)));
}

Reply trap_set_async_ioctl(TrapContext& /*context*/, Call& call) {
  const int on = call.read<int>(call.argument(2));
  return Reply::of(::ioctl(copy_unless_terminal(call).get(), FIOASYNC, &on));
}

}  // namespace cordon
