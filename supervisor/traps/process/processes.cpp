// What else one process can do to another: limits, scheduling and SysV IPC; and fences made inside the sandbox.
#include <seccomp.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "base/process_table.h"
#include "supervisor/traps/context.h"

namespace cordon {
namespace {

// A process that enters Landlock by itself is marked by its hard RLIMIT_LOCKS, which children inherit, the kernel
// no longer uses, and the sandbox may not set. Marks count down from here.
constexpr rlim_t kFirstMark = rlim_t{1} << 40;
constexpr std::size_t kMostNestedRulesets = 1024;

enum IpcKind : int { kMemory, kSemaphore, kQueue };

Reply proceed_for_member(const TrapContext& context, const Call& call, pid_t target) {
  if (target == 0 || target == call.thread() || descends_from(target, context.keeper)) return Reply::proceed();
  return Reply::fail(process_facts(target) ? EPERM : ESRCH);
}

Reply trap_prlimit(TrapContext& context, Call& call) {
  if (call.argument(2) == 0) return Reply::proceed();
  return call.integer(1) == RLIMIT_LOCKS ? Reply::fail(EPERM) : proceed_for_member(context, call, call.integer(0));
}

Reply trap_scheduling(TrapContext& context, Call& call) {
  return proceed_for_member(context, call, call.integer(0));
}

// `kOneProcess` is the value of `which` that names a single process; a group or a user reaches outside.
template <int kOneProcess>
Reply trap_priority(TrapContext& context, Call& call) {
  return call.integer(0) == kOneProcess ? proceed_for_member(context, call, call.integer(1)) : Reply::fail(EPERM);
}

int get_ipc_object(const Call& call, IpcKind kind, int flags) {
  if (kind == kMemory) return ::shmget(call.integer(0), call.argument(1), flags);
  return kind == kSemaphore ? ::semget(call.integer(0), call.integer(1), flags) : ::msgget(call.integer(0), flags);
}

[[noreturn]] void refuse_ipc(int id) {
  throw Refusal{{Operation::ipc,
                 "SysV object " + std::to_string(id),
                 {.rule = Rule::outside_ipc, .reason = "it was made outside the sandbox"}}};
}

// The id of a removed object comes round again, and may then be the host's.
void forget_removed_objects(TrapContext& context) {
  std::erase_if(context.ipc_objects, [](const std::pair<int, int>& object) {
    shmid_ds memory{};
    msqid_ds queue{};
    const auto [kind, id] = object;
    const int result = kind == kMemory  ? ::shmctl(id, IPC_STAT, &memory)
                       : kind == kQueue ? ::msgctl(id, IPC_STAT, &queue)
                                        : ::semctl(id, 0, GETVAL);
    return result < 0 && errno != EACCES;
  });
}

// The supervisor makes each object, so that it knows which are the sandbox's.
template <IpcKind kKind>
Reply trap_ipc_get(TrapContext& context, Call& call) {
  const int flags = call.integer(kKind == kQueue ? 1 : 2);
  if ((flags & IPC_CREAT) != 0 || call.integer(0) == IPC_PRIVATE) {
    forget_removed_objects(context);
    const int made = get_ipc_object(call, kKind, flags | IPC_EXCL);
    if (made >= 0) context.ipc_objects.emplace(kKind, made);
    if (made >= 0 || errno != EEXIST || (flags & IPC_EXCL) != 0) return Reply::of(made);
  }
  const int found = checked(get_ipc_object(call, kKind, flags & ~IPC_CREAT));
  if (!context.ipc_objects.contains({kKind, found})) refuse_ipc(found);
  return Reply::done(found);
}

template <IpcKind kKind>
Reply trap_ipc_use(TrapContext& context, Call& call) {
  if (!context.ipc_objects.contains({kKind, call.integer(0)})) refuse_ipc(call.integer(0));
  return Reply::proceed();
}

template <IpcKind kKind>
Reply trap_ipc_control(TrapContext& context, Call& call) {
  const int command = call.integer(kKind == kSemaphore ? 2 : 1) & 0xff;
  // These take an index into the host's table, not an id.
  const bool by_index = kKind == kMemory      ? command == SHM_STAT || command == SHM_STAT_ANY
                        : kKind == kSemaphore ? command == SEM_STAT || command == SEM_STAT_ANY
                                              : command == MSG_STAT || command == MSG_STAT_ANY;
  return by_index ? Reply::fail(EACCES) : trap_ipc_use<kKind>(context, call);
}

Reply trap_user_namespace(TrapContext& /*context*/, Call& call) {
  const std::string program = process_facts(call.thread()).value_or(ProcessFacts{}).name;
  throw Refusal{{Operation::unshare,
                 program,
                 {.rule = Rule::nested_sandbox, .reason = "a sandbox built on namespaces cannot work inside another"}},
                Access::none,
                EPERM};
}

Reply trap_restrict_self(TrapContext& context, Call& call) {
  if (call.integer(0) < 0) return Reply::proceed();
  // Claiming success without being able to follow the new fence would leave it open.
  if (!context.host.can_copy_fds) return Reply::fail(EOPNOTSUPP);
  auto fences = call.nested_rulesets;
  fences.push_back(std::make_shared<Fd>(call.copy_fd(call.integer(0))));
  if (read_link("/proc/self/fd/" + std::to_string(fences.back()->get())) != "anon_inode:[landlock-ruleset]") {
    return Reply::fail(EBADFD);
  }
  const rlim_t mark = kFirstMark - context.rulesets_entered++;
  const rlimit limit{mark, mark};
  checked(::prlimit(call.thread(), RLIMIT_LOCKS, &limit, nullptr));
  if (context.nested_rulesets.size() == kMostNestedRulesets)
    context.nested_rulesets.erase(std::prev(context.nested_rulesets.end()));
  context.nested_rulesets.emplace(mark, std::move(fences));
  return Reply::proceed();
}

}  // namespace

void find_nested_rulesets(const TrapContext& context, Call& call) {
  if (context.rulesets_entered == 0) return;
  rlimit limit{};
  checked(::prlimit(call.thread(), RLIMIT_LOCKS, nullptr, &limit));
  if (limit.rlim_max > kFirstMark || limit.rlim_max <= kFirstMark - context.rulesets_entered) return;
  const auto found = context.nested_rulesets.find(limit.rlim_max);
  // A fence that has been forgotten stands as one that cannot be entered, so nothing is done for its processes.
  call.nested_rulesets = found != context.nested_rulesets.end() ? found->second : std::vector<std::shared_ptr<Fd>>(1);
}

void remove_ipc_objects(TrapContext& context) {
  for (const auto& [kind, id] : std::exchange(context.ipc_objects, {})) {
    if (kind == kMemory) ::shmctl(id, IPC_RMID, nullptr);
    if (kind == kSemaphore) ::semctl(id, 0, IPC_RMID);
    if (kind == kQueue) ::msgctl(id, IPC_RMID, nullptr);
  }
}

TrapEntries process_traps() {
  constexpr int kIoPriorityProcess = 1;
  return {{SCMP_SYS(prlimit64), trap_prlimit},
          {SCMP_SYS(setrlimit), [](TrapContext&, Call&) { return Reply::fail(EPERM); }},
          {SCMP_SYS(sched_setaffinity), trap_scheduling},
          {SCMP_SYS(sched_setscheduler), trap_scheduling},
          {SCMP_SYS(sched_setparam), trap_scheduling},
          {SCMP_SYS(sched_setattr), trap_scheduling},
          {SCMP_SYS(setpriority), trap_priority<PRIO_PROCESS>},
          {SCMP_SYS(ioprio_set), trap_priority<kIoPriorityProcess>},
          {SCMP_SYS(shmget), trap_ipc_get<kMemory>},
          {SCMP_SYS(shmat), trap_ipc_use<kMemory>},
          {SCMP_SYS(shmctl), trap_ipc_control<kMemory>},
          {SCMP_SYS(semget), trap_ipc_get<kSemaphore>},
          {SCMP_SYS(semop), trap_ipc_use<kSemaphore>},
          {SCMP_SYS(semtimedop), trap_ipc_use<kSemaphore>},
          {SCMP_SYS(semctl), trap_ipc_control<kSemaphore>},
          {SCMP_SYS(msgget), trap_ipc_get<kQueue>},
          {SCMP_SYS(msgsnd), trap_ipc_use<kQueue>},
          {SCMP_SYS(msgrcv), trap_ipc_use<kQueue>},
          {SCMP_SYS(msgctl), trap_ipc_control<kQueue>},
          {SCMP_SYS(clone), trap_user_namespace},
          {SCMP_SYS(unshare), trap_user_namespace},
          {SCMP_SYS(landlock_restrict_self), trap_restrict_self}};
}

}  // namespace cordon
