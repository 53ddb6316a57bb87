#include "child/host_probe.h"

#include <linux/filter.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "child/kernel_abi.h"
#include "child/ruleset.h"

namespace cordon {
namespace {

int probe_landlock() {
  int version = static_cast<int>(::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION));
  if (const char* cap = std::getenv("CORDON_MAX_LANDLOCK_ABI")) {
    if (const auto most = parse_unsigned(cap); most && *most < 1000)
      version = std::min(version, static_cast<int>(*most));
  }
  // Some vendor kernels report an ABI whose ruleset they then refuse.
  while (version > 0 && !accepts_landlock_abi(version)) --version;
  return std::max(version, 0);
}

// A filter binds only the thread that installs it, so a throw-away thread can try one.
int listener_error() {
  int error = 0;
  std::thread([&error] {
    sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog program{1, &allow};
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    const Fd listener(static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)));
    if (!listener) error = errno;
  }).join();
  return error;
}

bool can_read_memory() {
  char source = 0;
  char copy = 0;
  const iovec from{&source, 1};
  const iovec to{&copy, 1};
  return ::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) == 1;
}

bool can_copy_fds() {
  const Fd self(static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0)));
  return self && Fd(static_cast<int>(::syscall(SYS_pidfd_getfd, self.get(), self.get(), 0)));
}

// As Docker's filter and the distributions' settings tell. Trying would take milliseconds.
bool refuses_namespaces() {
  const auto is = [](const std::string& name, std::string_view value) {
    return trim(try_read_file("/proc/sys/" + name, 32).value_or("")) == value;
  };
  return ::unshare(0) != 0 || is("user/max_user_namespaces", "0") || is("kernel/unprivileged_userns_clone", "0") ||
         is("kernel/apparmor_restrict_unprivileged_userns", "1");
}

}  // namespace

HostAbilities probe_host() {
  HostAbilities host{.landlock_abi = probe_landlock(), .can_copy_fds = can_copy_fds()};
  host.refuses_namespaces = host.landlock_abi >= abi::kUdp && refuses_namespaces();
  host.supervision_remedy = "use `cordon wrap`, which needs no supervisor";
  // With no filter yet and a kernel new enough for Landlock, nothing can be holding the listener.
  const bool unfiltered = ::prctl(PR_GET_SECCOMP) == 0 && host.landlock_abi >= kOldestLandlockAbi;
  const int error = unfiltered ? 0 : listener_error();
  const std::string yama = try_read_file("/proc/sys/kernel/yama/ptrace_scope", 16).value_or("0");
  if (error == EBUSY) {
    host.supervision_problem = "the one seccomp listener is taken (by an outer cordon, or WSL2's mirrored networking)";
  } else if (error != 0) {
    host.supervision_problem = "seccomp notification is refused: " + errno_text(error);
  } else if (parse_unsigned(trim(yama)).value_or(0) > 1) {
    host.supervision_problem = "kernel.yama.ptrace_scope is above 1, so a trapped call's arguments cannot be read";
    host.supervision_remedy = "set it to 1, or " + host.supervision_remedy;
  } else if (!can_read_memory()) {
    host.supervision_problem = "process_vm_readv is refused";
  } else if (!exists("/proc/thread-self/children")) {
    host.supervision_problem = "/proc is not mounted, or lists no children (CONFIG_PROC_CHILDREN)";
  }
  host.can_supervise = host.supervision_problem.empty();
  return host;
}

}  // namespace cordon
