#include "base/confine.h"

#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <future>

#include "base/error.h"
#include "base/file.h"

namespace cordon {
namespace {

// clang-format off
#ifdef __x86_64__
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#else
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#endif

constexpr std::array kRefusedCalls{
    SYS_execve, SYS_execveat, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_tkill, SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo, SYS_unshare, SYS_setns, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_keyctl,
    SYS_add_key, SYS_request_key, SYS_shmat, SYS_msgsnd, SYS_msgrcv,
    // Changes to files that the first Landlock ABI does not see.
    SYS_truncate, SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr,
    SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
#ifdef __x86_64__
    SYS_fork, SYS_vfork, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
};
// clang-format on

// Written by hand, since libseccomp takes a millisecond to compile a filter.
std::vector<sock_filter> thread_filter(const ThreadRights& rights) {
  constexpr std::uint32_t kRefuse = SECCOMP_RET_ERRNO | EPERM;
  constexpr std::uint32_t kUnknown = SECCOMP_RET_ERRNO | ENOSYS;
  std::vector<sock_filter> code;
  const auto load = [&](std::size_t at) { code.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, std::uint32_t(at)}); };
  const auto give = [&](std::uint32_t action) { code.push_back({BPF_RET, 0, 0, action}); };
  const auto skip_unless = [&](int test, long value, std::uint8_t count) {
    code.push_back({std::uint16_t(BPF_JMP | test), 0, count, std::uint32_t(value)});
  };
  const auto give_if = [&](int test, long value, std::uint32_t action) {
    skip_unless(test, value, 1);
    give(action);
  };
  const auto by_argument = [&](long call, std::size_t index, int test, long value, bool then_allowed) {
    skip_unless(BPF_JEQ, call, 4);
    load(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t));
    give_if(test, value, then_allowed ? SECCOMP_RET_ALLOW : kRefuse);
    give(then_allowed ? kRefuse : SECCOMP_RET_ALLOW);
  };
  load(offsetof(seccomp_data, arch));
  code.push_back({BPF_JMP | BPF_JEQ, 1, 0, kArchitecture});
  give(kUnknown);
  load(offsetof(seccomp_data, nr));
  // All from Linux 5.1 on, and x32: pidfds, io_uring, clone3 and openat2 among them. libc does without.
  give_if(BPF_JGE, SYS_pidfd_send_signal, kUnknown);
  for (const long call : kRefusedCalls) give_if(BPF_JEQ, call, kRefuse);
  if (!rights.opens_sockets) give_if(BPF_JEQ, SYS_socket, kRefuse);
  by_argument(SYS_clone, 0, BPF_JSET, CLONE_THREAD, true);
  by_argument(SYS_kill, 0, BPF_JEQ, ::getpid(), true);
  by_argument(SYS_tgkill, 0, BPF_JEQ, ::getpid(), true);
  by_argument(SYS_ioctl, 1, BPF_JEQ, TIOCSTI, false);
  by_argument(SYS_openat, 2, BPF_JSET, O_TRUNC, false);
#ifdef __x86_64__
  by_argument(SYS_open, 1, BPF_JSET, O_TRUNC, false);
#endif
  give(SECCOMP_RET_ALLOW);
  return code;
}

bool read_only(const Strings& paths) {
  if (::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1) return true;
  const landlock_ruleset_attr handled{(LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1};
  const Fd ruleset(static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (!ruleset) return false;
  for (const std::string& path : paths) {
    const Fd handle = open_path(path, O_PATH);
    const auto status = status_of(handle.get());
    if (!status) continue;
    const landlock_path_beneath_attr rule{
        LANDLOCK_ACCESS_FS_READ_FILE | (S_ISDIR(status->st_mode) ? LANDLOCK_ACCESS_FS_READ_DIR : 0), handle.get()};
    ::syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }
  return ::syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0;
}

}  // namespace

void confine_thread(const ThreadRights& rights) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  std::vector<sock_filter> code = thread_filter(rights);
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  const bool confined = ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && read_only(rights.readable) &&
                        ::syscall(SYS_capset, &header, none.data()) == 0 &&
                        (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0 || errno == ENOSYS);
  if (!confined) throw_errno("confinement-failed", "confine a thread");
}

void run_confined(const std::function<void()>& work) {
  try {
    std::async(std::launch::async, [&] {
      ::prctl(PR_SET_NAME, "parser");
      confine_thread();
      work();
    }).get();
  } catch (const std::system_error& error) {
    throw Error("out-of-resources", std::string("cannot start a thread: ") + error.what(), "");
  }
}

}  // namespace cordon
