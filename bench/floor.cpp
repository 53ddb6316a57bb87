// floor fence|traps COMMAND...: what the kernel charges for cordon's mechanism, with no policy and no record.
// `fence` enters Landlock and a filter that traps nothing. `traps` makes the calls of `tar -x` and `rm -r` for them,
// asking the kernel only what a supervisor must ask. Neither is a sandbox.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "child/kernel_abi.h"
#include "supervisor/traps/cpu_tie.h"

namespace {

using cordon::Fd;

template <typename... Arguments>
int call(long number, Arguments... arguments) {
  return static_cast<int>(::syscall(number, arguments...));
}

int must(int result) {
  if (result < 0) std::abort();
  return result;
}

void enter_landlock() {
  const std::uint64_t rights = (LANDLOCK_ACCESS_FS_REFER << 1) - 1;
  const Fd ruleset(must(call(SYS_landlock_create_ruleset, &rights, sizeof rights, 0)));
  for (const char* tree : {".", "/usr", "/opt", "/etc", "/dev", "/proc", "/sys"}) {
    const Fd directory(::open(tree, O_PATH));
    const landlock_path_beneath_attr rule{rights, directory.get()};
    if (directory) must(call(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
  }
  must(call(SYS_landlock_restrict_self, ruleset.get(), 0));
}

// Returns the listener, if there is one.
int enter_filter(bool traps) {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 4, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_utimensat, 3, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
                                  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                                  BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_CREAT, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, traps ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  return must(call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, traps ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &program));
}

class Supervisor {
 public:
  explicit Supervisor(int listener) : listener_(listener) {}

  [[noreturn]] void serve() {
    ::ioctl(listener_, cordon::abi::kNotifySetFlags, cordon::abi::kNotifySyncWakeUp);
    const cordon::CpuTie tie(0, ::sched_getcpu());
    while (true) {
      seccomp_notif trap{};
      if (::ioctl(listener_, SECCOMP_IOCTL_NOTIF_RECV, &trap) != 0) continue;
      seccomp_notif_resp reply{.id = trap.id};
      if (trap.data.nr == SYS_utimensat && trap.data.args[1] != 0) {
        reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
      } else {
        reply.val = must(answer(trap));
      }
      ::ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
  }

 private:
  void meet(pid_t caller) {
    caller_ = caller;
    proc_.reset(must(::open(("/proc/" + std::to_string(caller)).c_str(), O_PATH)));
    status_.reset(must(::openat(proc_.get(), "status", O_RDONLY)));
    pidfd_.reset(must(call(SYS_pidfd_open, caller, 0)));
    links_ = {};
  }

  // A policy needs the path of the caller's directory or file.
  void read_path_of(int fd) {
    Fd& link = links_.at(static_cast<std::size_t>(fd == AT_FDCWD ? 0 : fd));
    if (!link)
      link.reset(
          ::openat(proc_.get(), fd == AT_FDCWD ? "cwd" : ("fd/" + std::to_string(fd)).c_str(), O_PATH | O_NOFOLLOW));
    must(call(SYS_readlinkat, link.get(), "", scratch_.data(), scratch_.size()));
  }

  int answer(const seccomp_notif& trap) {
    if (static_cast<pid_t>(trap.pid) != caller_) meet(static_cast<pid_t>(trap.pid));
    const auto fd = static_cast<int>(trap.data.args[0]);
    alignas(timespec) std::array<char, 256> argument;
    const iovec local{argument.data(), argument.size()};
    const iovec remote{reinterpret_cast<void*>(trap.data.args[trap.data.nr == SYS_utimensat ? 2 : 1]), argument.size()};
    must(call(SYS_process_vm_readv, caller_, &local, 1, &remote, 1, 0));
    must(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ID_VALID, &trap.id));
    read_path_of(fd);
    if (trap.data.nr == SYS_openat) return create(trap, argument.data());
    const Fd copy(fd == AT_FDCWD ? -1 : call(SYS_pidfd_getfd, pidfd_.get(), fd, 0));
    if (trap.data.nr == SYS_utimensat) return call(SYS_utimensat, copy.get(), nullptr, argument.data(), 0);
    return call(SYS_unlinkat, copy ? copy.get() : AT_FDCWD, argument.data(), trap.data.args[2]);
  }

  int create(const seccomp_notif& trap, const char* path) {
    must(call(SYS_pread64, status_.get(), scratch_.data(), 256, 0));  // the only place that tells the umask
    const open_how how{trap.data.args[2], trap.data.args[3], RESOLVE_NO_SYMLINKS};
    const Fd file(must(call(SYS_openat2, AT_FDCWD, path, &how, sizeof how)));
    const cordon::CpuTie tie(caller_, ::sched_getcpu());
    const seccomp_notif_addfd request{.id = trap.id, .srcfd = static_cast<unsigned>(file.get())};
    return ::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
  }

  int listener_;
  pid_t caller_ = 0;
  Fd proc_;
  Fd status_;
  Fd pidfd_;
  std::array<Fd, 16> links_;
  std::array<char, 4096> scratch_{};
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  must(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  enter_landlock();
  if (std::string(argv[1]) == "fence") {
    enter_filter(false);
    return ::execvp(argv[2], argv + 2);
  }
  // The filter binds only the thread that enters it, and the command that it starts.
  int listener = -1;
  pid_t command = 0;
  std::thread([&] {
    listener = enter_filter(true);
    if ((command = must(::fork())) == 0) ::_exit(::execvp(argv[2], argv + 2));
  }).join();
  std::thread([listener] { Supervisor(listener).serve(); }).detach();
  int status = 0;
  ::waitpid(command, &status, 0);
  ::_exit(status == 0 ? 0 : 1);
}
