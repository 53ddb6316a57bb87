#pragma once

#include <sys/resource.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/subprocess.h"
#include "child/plan.h"
#include "policy/rules/approval.h"
#include "supervisor/traps/call.h"
#include "supervisor/traps/own_sockets.h"
#include "supervisor/traps/resolver.h"

namespace cordon {

using FileId = std::pair<dev_t, ino_t>;

inline FileId file_id(const FileStatus& status) {
  return {status.st_dev, status.st_ino};
}

// Saves what is about to change. The `before` hooks return 0, or the errno with which the change is refused.
struct JournalHooks {
  std::string directory;  // where they write
  std::function<int(const std::string& path)> before_change;
  std::function<int(const std::string& from, bool from_tracked, const std::string& to, bool to_tracked, bool exchange)>
      before_rename;
  std::function<void(bool succeeded)> after_rename;
  std::function<void()> after_call;  // on the same thread, once the handler has made its changes or given up
};

struct ProxyHooks {
  std::uint16_t port = 0;  // on 127.0.0.1
  std::function<bool(const IpEndpoint& destination)> diverts;
  // Announces a diverted connection, and returns the port of 127.0.0.1 that it should go to.
  std::function<std::uint16_t(std::uint16_t source_port, const IpEndpoint& destination)> expect;
};

class ExecLog;
class PreloadFile;
struct HeldChanges;

// An open that may be answered with a copy of the file.
struct CopyRequest {
  Substitute kind;          // none if the file is not hidden, and only adjusted
  const std::string& path;  // canonical
  const Strings& links;     // the symlinks that led there
  int flags;
  int original;  // open for reading; negative if there is no such file

  bool only_reads() const { return original >= 0 && (flags & (O_ACCMODE | O_TRUNC | O_EXCL)) == O_RDONLY; }
};

// No result leaves the open to the rules. An empty descriptor fails it with errno.
using CopyMaker = std::function<std::optional<Fd>(const CopyRequest&)>;

// While it lives, no other run can write at or beneath some path.
using TreeLock = std::shared_ptr<void>;

// What the rest of the supervisor does for one sandbox. The functions are called on confined threads, several at
// once.
struct SandboxServices {
  std::function<void(const Denial&, pid_t)> on_denial;
  std::function<void(const Operation& operation, const std::string& path)> on_change;
  std::function<void(Fd channel, pid_t caller)> on_request;
  // A refusal if this program may not be executed directly.
  std::function<std::optional<Verdict>(std::string_view name, const FileStatus&)> vet_program;
  // Both ask about every sandbox of the run.
  Writable anyone_writes;
  std::function<bool(bool (Plan::*holds)(std::string_view) const, const std::string& path)> for_any_plan;
  std::function<TreeLock(const std::string& path)> lock_tree;  // null if another run can write there
  Approver approver;  // set if the sandbox may ask for paths outside its grants
  std::function<bool(const Denial&)> worth_asking;
  ExecLog* exec_log = nullptr;
  HeldChanges* held = nullptr;
  std::string review_directory;  // where those are saved
  std::shared_ptr<const PreloadFile> preload;
  std::optional<JournalHooks> journal;
  std::optional<ProxyHooks> proxy;
  std::vector<CopyMaker> copies;
  std::function<bool(std::string_view path)> adjusts;  // readable files for which there may be a copy too
};

// Thrown by a handler: the policy refuses the call, unless a person approves it.
struct Refusal {
  Denial denial;
  Access access = Access::none;
  int error = EACCES;
};

class UdpSockets;

// The state that one sandbox's handlers share. They run in parallel: see path_claims.h.
struct TrapContext {
  const Plan& plan;
  SandboxServices services;
  pid_t keeper = 0;
  bool private_cwd = false;  // each trap thread has a directory and a umask of its own

  std::shared_ptr<GrantThreads> grant_threads;
  std::map<FileId, Access> standard_streams;
  std::shared_ptr<UdpSockets> udp;
  OwnSockets sockets;

  std::mutex walk_mutex;
  // Restricted files that have other names too. Looked for when the first multiply linked file is met.
  std::optional<std::map<FileId, const Restriction*>> linked_restricted;

  mutable std::mutex mutex;                   // for the rest, and never held across a call that may wait
  std::map<std::string, Fd> terminals;        // the slave of each pseudo-terminal that the sandbox made
  std::set<std::pair<int, int>> ipc_objects;  // kind and id
  std::map<rlim_t, std::vector<std::shared_ptr<Fd>>> nested_rulesets;
  std::atomic<rlim_t> rulesets_entered = 0;

  // The handlers' only way to the file rules. Keep no reference into them beyond one call.
  const FilePolicy& files() const { return plan.files(); }
  const NetworkPolicy& network() const { return plan.policy().network; }

  Resolved resolve(Call& call, int directory, int path_argument, LastLink last) const {
    return cordon::resolve(call, keeper, directory, call.string(path_argument), last);
  }
};

using Handler = Reply (*)(TrapContext&, Call&);

}  // namespace cordon
