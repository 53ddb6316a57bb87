// SysV IPC: the sandbox may use only the objects that it made.
#include "supervisor/traps/process/ipc.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

enum IpcKind : int { kMemory, kSemaphore, kQueue };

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
Reply get_object(TrapContext& context, Call& call) {
  const int flags = call.integer(kKind == kQueue ? 1 : 2);
  const std::lock_guard lock(context.mutex);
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
Reply use_object(TrapContext& context, Call& call) {
  const std::lock_guard lock(context.mutex);
  if (!context.ipc_objects.contains({kKind, call.integer(0)})) refuse_ipc(call.integer(0));
  return Reply::proceed();
}

template <IpcKind kKind>
Reply control_object(TrapContext& context, Call& call) {
  const int command = call.integer(kKind == kSemaphore ? 2 : 1) & 0xff;
  // These take an index into the host's table, not an id.
  const bool by_index = kKind == kMemory      ? command == SHM_STAT || command == SHM_STAT_ANY
                        : kKind == kSemaphore ? command == SEM_STAT || command == SEM_STAT_ANY
                                              : command == MSG_STAT || command == MSG_STAT_ANY;
  return by_index ? Reply::fail(EACCES) : use_object<kKind>(context, call);
}

}  // namespace

// clang-format off
Reply trap_shmget(TrapContext& t, Call& c) { return get_object<kMemory>(t, c); }
Reply trap_shm_use(TrapContext& t, Call& c) { return use_object<kMemory>(t, c); }
Reply trap_shmctl(TrapContext& t, Call& c) { return control_object<kMemory>(t, c); }
Reply trap_semget(TrapContext& t, Call& c) { return get_object<kSemaphore>(t, c); }
Reply trap_sem_use(TrapContext& t, Call& c) { return use_object<kSemaphore>(t, c); }
Reply trap_semctl(TrapContext& t, Call& c) { return control_object<kSemaphore>(t, c); }
Reply trap_msgget(TrapContext& t, Call& c) { return get_object<kQueue>(t, c); }
Reply trap_msg_use(TrapContext& t, Call& c) { return use_object<kQueue>(t, c); }
Reply trap_msgctl(TrapContext& t, Call& c) { return control_object<kQueue>(t, c); }
// clang-format on

void remove_ipc_objects(TrapContext& context) {
  for (const auto& [kind, id] : std::exchange(context.ipc_objects, {})) {
    if (kind == kMemory) ::shmctl(id, IPC_RMID, nullptr);
    if (kind == kSemaphore) ::semctl(id, 0, IPC_RMID);
    if (kind == kQueue) ::msgctl(id, IPC_RMID, nullptr);
  }
}

}  // namespace cordon
