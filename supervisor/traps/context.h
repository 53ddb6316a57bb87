#pragma once

#include <sys/resource.h>

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "policy/rules/approval.h"
#include "policy/rules/guarantees.h"
#include "policy/rules/policy.h"
#include "proxy/proxy.h"
#include "rollback/journal.h"
#include "supervisor/traps/call.h"
#include "supervisor/traps/own_sockets.h"
#include "supervisor/traps/resolver.h"
#include "supervisor/traps/tree_locks.h"

namespace cordon {

using FileId = std::pair<dev_t, ino_t>;

inline FileId file_id(const FileStatus& status) {
  return {status.st_dev, status.st_ino};
}

// What the rest of the supervisor does for one sandbox. The functions are called on confined threads.
struct SandboxServices {
  std::function<void(const Denial&, pid_t)> on_denial;
  std::function<void(const Operation& operation, const std::string& path)> on_change;
  std::function<void(Fd channel, pid_t caller)> on_request;
  // A refusal if this program may not be executed directly.
  std::function<std::optional<Verdict>(std::string_view name, const FileStatus&)> vet_program;
  // Both ask about every sandbox of the run.
  Writable anyone_writes;
  std::function<bool(bool (*holds)(const FilePolicy&, std::string_view), const std::string& path)> for_any_policy;
  const TreeLocks* tree_locks = nullptr;
  Approver approver;  // set if the sandbox may ask for paths outside its grants
  std::function<bool(const Denial&)> worth_asking;
  RollbackJournal* journal = nullptr;
  ProxyClient* proxy = nullptr;
  std::uint16_t proxy_port = 0;
};

// Thrown by a handler: the policy refuses the call, unless a person approves it.
struct Refusal {
  Denial denial;
  Access access = Access::none;
  int error = EACCES;
};

// The state that one sandbox's handlers share. They run one at a time.
struct TrapContext {
  const Policy& policy;
  HostAbilities host;
  SandboxServices services;
  pid_t keeper = 0;
  bool private_cwd = false;  // the trap thread has a directory and a umask of its own

  std::map<FileId, Access> standard_streams;
  std::map<std::string, Fd> terminals;  // the slave of each pseudo-terminal that the sandbox made
  // Restricted files that have other names too. Looked for when the first multiply linked file is met.
  std::optional<std::map<FileId, const Restriction*>> linked_restricted;
  OwnSockets sockets;
  std::set<std::pair<int, int>> ipc_objects;  // kind and id
  std::map<rlim_t, std::vector<std::shared_ptr<Fd>>> nested_rulesets;
  rlim_t rulesets_entered = 0;

  Resolved resolve(Call& call, int directory, int path_argument, LastLink last) const {
    return cordon::resolve(call, keeper, directory, call.string(path_argument), last);
  }
};

// Held while any handler runs, in any sandbox of the run: their trees may overlap.
std::mutex& handler_mutex();

using Handler = Reply (*)(TrapContext&, Call&);

struct TrapEntry {
  int syscall;  // negative if this architecture lacks it
  Handler handler;
  // For ioctl and fcntl, the request that this entry serves.
  std::optional<unsigned> request;
};
using TrapEntries = std::vector<TrapEntry>;

// Each family of handlers lists the calls that it answers.
TrapEntries open_traps();
TrapEntries name_traps();
TrapEntries metadata_traps();
TrapEntries socket_traps();
TrapEntries signal_traps();
TrapEntries process_traps();

// Gives the call the fences that its caller entered by itself.
void find_nested_rulesets(const TrapContext& context, Call& call);
void remove_ipc_objects(TrapContext& context);

}  // namespace cordon
