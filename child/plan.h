#pragma once

#include <fcntl.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "policy/rules/guarantees.h"
#include "policy/rules/landlock_abi.h"
#include "policy/rules/policy.h"

// Here and in the traps, "UNTIL Linux X.Y" marks code that can go once no older kernel is supported.
namespace cordon {

// The part of a plan that decides which calls are trapped. Equal ones have the same filter.
struct TrapPlan {
  bool supervised = false;
  int landlock_abi = 0;
  Watch watch = Watch::none;
  bool trap_listings = false;     // some split tree cannot be listed without the supervisor
  bool trap_directories = false;  // for the workspace's ancestors, where reads are not trapped anyway
  bool trap_exec = false;
  bool trap_every_socket = false;  // without pidfd_getfd the supervisor makes each socket, to keep a copy
  bool network_open = false;
  bool relay_udp = false;  // UDP sockets are the host's, and the supervisor sends each datagram
  bool nothing_writable = false;

  bool traps_files() const { return watch != Watch::none; }
  bool traps_reads() const { return watch >= Watch::refusals; }
  bool has_landlock() const { return landlock_abi >= kOldestLandlockAbi; }
  bool landlock_sees_truncation() const { return landlock_abi >= abi::kTruncate; }     // UNTIL Linux 6.2
  bool landlock_sees_ioctls() const { return landlock_abi >= abi::kIoctlDev; }         // UNTIL Linux 6.10
  bool landlock_sees_signals() const { return landlock_abi >= abi::kScopes; }          // UNTIL Linux 6.12
  bool landlock_sees_unix_paths() const { return landlock_abi >= abi::kResolveUnix; }  // UNTIL Linux 7.1
  bool landlock_sees_udp() const { return landlock_abi >= abi::kUdp; }                 // UNTIL Linux 7.2

  auto operator<=>(const TrapPlan&) const = default;
};

// How one policy is enforced on one host: what is left to Landlock, and what the supervisor must do.
// The ruleset, the filter and the handlers all ask it. It refers to the policy, which must outlive it.
class Plan : public TrapPlan {
 public:
  Plan(const Policy& policy, const HostAbilities& host);

  const Policy& policy() const { return *live_->current.load(std::memory_order_acquire); }
  const FilePolicy& files() const { return policy().files; }
  // From any thread, while handlers run. The earlier policies stay alive. Landlock and the filter cannot change, so the
  // supervisor makes every call that a new grant allows, and a grant of the launch cannot be taken back.
  void replace_policy(std::shared_ptr<const Policy> replacement) const;
  bool can_copy_fds() const { return !trap_every_socket; }

  // Each grant is one of files(). Null stands for a person's approval, of which Landlock knows nothing.
  // Guarded: Landlock gives no write right there, and the supervisor makes each change.
  bool is_guarded(const Grant& grant) const { return marks_of(grant).guarded; }
  // Split: it holds a hidden path, so Landlock is given that path's siblings instead.
  bool is_split(const Grant& grant) const { return marks_of(grant).split; }
  // Whether reading, or writing, may be left to Landlock.
  bool landlock_reads(const Grant* grant) const;
  bool landlock_writes(const Grant* grant) const;

  // True if `directory` is or holds a path that Landlock lets the sandbox write. That right would move with it.
  bool holds_unguarded_grant(std::string_view directory) const;
  // True if Landlock itself lets the sandbox make files at `path`.
  bool lies_in_unguarded_grant(std::string_view path) const;

  // A hidden path lies where Landlock cannot leave it out, so the kernel is never left to finish an open.
  bool supervisor_opens_all() const { return traps_files() && launched_.files.hides_by_name; }
  // Whether Landlock answers an open with these flags rightly, whatever its path has become.
  bool landlock_decides_open(int flags) const {
    if (!has_landlock() || (flags & O_PATH) != 0) return true;  // all was waived, or it gives no access
    // Landlock does not see access mode 3, and lets a guarded tree's files be truncated.
    return !supervisor_opens_all() && (flags & O_ACCMODE) != O_ACCMODE && (flags & (O_ACCMODE | O_TRUNC)) != O_TRUNC;
  }

 private:
  struct Marks {
    bool guarded = false;
    bool split = false;
    bool in_landlock = true;
  };
  struct Live {
    std::atomic<const Policy*> current;
    std::mutex mutex;
    std::vector<std::shared_ptr<const Policy>> kept;
  };

  Marks mark(const Grant& grant);
  Marks marks_of(const Grant& grant) const;

  const Policy& launched_;
  std::shared_ptr<Live> live_ = std::make_shared<Live>();
  std::vector<Marks> marks_;  // in the order of the launch's grants
};

}  // namespace cordon
