#include "child/filter.h"

#include <linux/btrfs.h>
#include <linux/fs.h>
#include <linux/fscrypt.h>
#include <linux/fsverity.h>
#include <linux/msdos_fs.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "child/kernel_abi.h"

namespace cordon {
namespace {

using Action = std::uint32_t;
using Conditions = std::initializer_list<scmp_arg_cmp>;
using Calls = std::initializer_list<int>;

constexpr Action kAllow = SCMP_ACT_ALLOW;
constexpr unsigned long kExt4SetVersion = _IOW('f', 4, long);
constexpr unsigned long kExt4Migrate = _IO('f', 9);

constexpr Action refuse(int error) {
  return SCMP_ACT_ERRNO(static_cast<unsigned>(error));
}

constexpr scmp_arg_cmp bits(unsigned argument, std::uint64_t mask, std::uint64_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

constexpr scmp_arg_cmp has(unsigned argument, std::uint64_t flags) {
  return bits(argument, flags, flags);
}

// The kernel reads only the low half of an int, so the filter must too.
constexpr scmp_arg_cmp is(unsigned argument, std::uint64_t value) {
  return bits(argument, 0xffffffff, value);
}

constexpr scmp_arg_cmp nonzero(unsigned argument) {
  return {argument, SCMP_CMP_NE, 0, 0};
}

constexpr scmp_arg_cmp above(unsigned argument, std::uint64_t value) {
  return {argument, SCMP_CMP_GT, value, 0};
}

class FilterBuilder {
 public:
  explicit FilterBuilder(const FilterNeeds& needs) : needs_(needs), context_(seccomp_init(kAllow), seccomp_release) {
    if (!context_) throw Error("seccomp-failed", "cannot start a seccomp filter", "free some memory");
    check(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, refuse(ENOSYS)));
  }

  Filter build() {
    add_opens();
    add_name_changes();
    add_metadata();
    add_socket_creation();
    add_socket_use();
    add_signals();
    add_other_processes();
    add_kernel_surface();
    // The filter runs for each of these, so they are tested first.
    for (const int call : {SCMP_SYS(openat), SCMP_SYS(ioctl)})
      check(seccomp_syscall_priority(context_.get(), call, 255));
    return compile();
  }

 private:
  static void check(int result) {
    errno = -result;
    if (result < 0) throw_errno("seccomp-failed", "build the seccomp filter");
  }

  // `otherwise` is what a filter without a supervisor does.
  Action trap(Action otherwise = kAllow) const { return needs_.supervised ? SCMP_ACT_NOTIFY : otherwise; }
  bool traps_files() const { return needs_.watch != Watch::none; }

  void add(Action action, Calls calls, Conditions conditions = {}) {
    for (const int call : calls) {
      // libseccomp gives a negative number to a call that this architecture lacks.
      if (call < 0 || action == kAllow) continue;
      check(seccomp_rule_add_exact_array(context_.get(), action, call, static_cast<unsigned>(conditions.size()),
                                         conditions.begin()));
    }
  }

  void add_ioctls(Action action, std::initializer_list<unsigned long> requests) {
    for (const unsigned long request : requests) add(action, {SCMP_SYS(ioctl)}, {is(1, request)});
  }

  void add_open(int call, unsigned flags) {
    // An O_PATH descriptor gives no access, and cannot be injected.
    const auto with = [flags](std::uint64_t wanted) { return bits(flags, O_PATH | wanted, wanted); };
    if (needs_.watch == Watch::all) {
      add(trap(), {call}, {with(0)});
    } else if (traps_files()) {
      for (const int intent : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC})
        add(trap(), {call}, {with(static_cast<unsigned>(intent))});
      if (needs_.trap_listings) add(trap(), {call}, {with(O_DIRECTORY)});
    } else {
      // Landlock sees neither access mode 3 nor, before ABI 3, truncation.
      add(trap(refuse(EACCES)), {call}, {with(O_ACCMODE)});
      if (needs_.landlock_abi < abi::kTruncate)
        add(trap(refuse(EACCES)), {call}, {bits(flags, O_ACCMODE | O_TRUNC, O_TRUNC)});
    }
  }

  void add_opens() {
    add_open(SCMP_SYS(open), 1);
    add_open(SCMP_SYS(openat), 2);
    if (traps_files()) add(trap(), {SCMP_SYS(creat)});
    if (traps_files() || needs_.landlock_abi < abi::kIoctlDev) add(trap(refuse(ENOSYS)), {SCMP_SYS(openat2)});
    if (traps_files() || needs_.landlock_abi < abi::kTruncate) add(trap(refuse(EACCES)), {SCMP_SYS(truncate)});
    if (traps_files()) add_ioctls(trap(), {TIOCGPTPEER});
    if (needs_.trap_exec) add(trap(), {SCMP_SYS(execve), SCMP_SYS(execveat)});
    // The supervisor acts in the caller's place, so it must know of any fence that the caller adds.
    add(trap(), {SCMP_SYS(landlock_restrict_self)});
  }

  void add_name_changes() {
    if (!traps_files()) return;
    add(trap(), {SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(mknod), SCMP_SYS(mknodat), SCMP_SYS(unlink),
                 SCMP_SYS(unlinkat), SCMP_SYS(rmdir), SCMP_SYS(symlink), SCMP_SYS(symlinkat), SCMP_SYS(link),
                 SCMP_SYS(linkat), SCMP_SYS(rename), SCMP_SYS(renameat), SCMP_SYS(renameat2)});
  }

  void add_metadata() {
    const Action action = traps_files() ? trap() : needs_.nothing_writable ? refuse(EACCES) : kAllow;
    add(action, {SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(fchmodat), abi::kFchmodat2, SCMP_SYS(chown),
                 SCMP_SYS(fchown), SCMP_SYS(lchown), SCMP_SYS(fchownat), SCMP_SYS(utime), SCMP_SYS(utimes),
                 SCMP_SYS(futimesat), SCMP_SYS(utimensat), SCMP_SYS(setxattr), SCMP_SYS(lsetxattr), SCMP_SYS(fsetxattr),
                 SCMP_SYS(removexattr), SCMP_SYS(lremovexattr), SCMP_SYS(fremovexattr)});
    add_ioctls(action, {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR});
    // These change a file, or make and remove directories, through a descriptor that is only open for reading.
    add_ioctls(refuse(EPERM), {FS_IOC_SETVERSION, kExt4SetVersion, kExt4Migrate, FAT_IOCTL_SET_ATTRIBUTES,
                               FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY, BTRFS_IOC_SNAP_CREATE,
                               BTRFS_IOC_SNAP_CREATE_V2, BTRFS_IOC_SUBVOL_CREATE, BTRFS_IOC_SUBVOL_CREATE_V2,
                               BTRFS_IOC_SNAP_DESTROY, BTRFS_IOC_SNAP_DESTROY_V2, BTRFS_IOC_SUBVOL_SETFLAGS});
  }

  void add_socket_creation() {
    const Calls socket{SCMP_SYS(socket)};
    if (needs_.supervised && needs_.trap_every_socket) {
      add(trap(), socket);
    } else if (needs_.supervised) {
      // Only unix streams and plain TCP pass unseen.
      for (const unsigned type_bit : {2U, 4U, 8U}) add(trap(), socket, {has(1, type_bit)});
      for (unsigned family = AF_INET + 1; family < AF_INET6; ++family) add(trap(), socket, {is(0, family)});
      add(trap(), socket, {above(0, AF_INET6)});
      add(trap(), socket, {above(2, IPPROTO_TCP)});
    } else {
      for (unsigned family = AF_INET; family < AF_NETLINK; ++family) {
        if (!needs_.network_open || (family != AF_INET && family != AF_INET6))
          add(refuse(EACCES), socket, {is(0, family)});
      }
      add(refuse(EACCES), socket, {above(0, AF_NETLINK)});
      add(refuse(EACCES), socket, {is(0, AF_NETLINK), nonzero(2)});
    }
    // A datagram socket can send to any path, and one of a pair is no exception.
    if (needs_.landlock_abi < abi::kResolveUnix) {
      add(trap(refuse(EACCES)), {SCMP_SYS(socketpair)}, {has(1, SOCK_DGRAM)});
      add(trap(refuse(EACCES)), {SCMP_SYS(socketpair)}, {above(0, AF_UNIX)});
    } else {
      add(refuse(EACCES), {SCMP_SYS(socketpair)}, {above(0, AF_UNIX)});
    }
  }

  void add_socket_use() {
    add(trap(), {SCMP_SYS(connect), SCMP_SYS(bind), SCMP_SYS(listen)});
    const bool relays_udp = !needs_.network_open && needs_.landlock_abi >= abi::kUdp;
    for (const auto& [call, flags] :
         {std::pair{SCMP_SYS(sendto), 3U}, std::pair{SCMP_SYS(sendmsg), 2U}, std::pair{SCMP_SYS(sendmmsg), 3U}}) {
      add(refuse(EOPNOTSUPP), {call}, {has(flags, MSG_FASTOPEN)});
      // Landlock refuses every addressed datagram; the trap only lets those to the sandbox's own ports through.
      // So it is safe to skip it for MSG_EOR, which the child uses to send the listener before anyone listens.
      const scmp_arg_cmp ordinary = bits(flags, MSG_FASTOPEN | MSG_EOR, 0);
      if (relays_udp && call == SCMP_SYS(sendto)) add(trap(), {call}, {ordinary, nonzero(4)});
      if (relays_udp && call != SCMP_SYS(sendto)) add(trap(), {call}, {ordinary});
    }
    if (needs_.network_open) return;
    // Each would put a packet on a real interface although its socket was checked as loopback.
    const auto refuse_options = [this](unsigned level, std::initializer_list<unsigned> options) {
      for (const unsigned option : options) add(refuse(EPERM), {SCMP_SYS(setsockopt)}, {is(1, level), is(2, option)});
    };
    refuse_options(SOL_SOCKET, {SO_BINDTODEVICE, SO_BINDTOIFINDEX});
    refuse_options(IPPROTO_IP, {IP_OPTIONS, IP_ADD_MEMBERSHIP, IP_ADD_SOURCE_MEMBERSHIP, MCAST_JOIN_GROUP,
                                MCAST_JOIN_SOURCE_GROUP, MCAST_MSFILTER, IP_MSFILTER, IP_UNICAST_IF});
    refuse_options(IPPROTO_IPV6, {IPV6_RTHDR, IPV6_2292PKTOPTIONS, IPV6_ADD_MEMBERSHIP, MCAST_JOIN_GROUP,
                                  MCAST_JOIN_SOURCE_GROUP, IPV6_UNICAST_IF, IPV6_PKTINFO});
  }

  void add_signals() {
    add_ioctls(refuse(EPERM), {TIOCSTI, TIOCLINUX, TIOCSETD, TIOCCONS});
    if (needs_.landlock_abi >= abi::kScopes) return;
    add(trap(), {SCMP_SYS(kill), SCMP_SYS(tkill), SCMP_SYS(tgkill), SCMP_SYS(rt_sigqueueinfo),
                 SCMP_SYS(rt_tgsigqueueinfo), SCMP_SYS(pidfd_send_signal)});
    // A descriptor's owner is signalled when it becomes ready.
    add(trap(), {SCMP_SYS(fcntl)}, {is(1, F_SETOWN)});
    add(trap(), {SCMP_SYS(fcntl)}, {is(1, F_SETOWN_EX)});
    add(trap(), {SCMP_SYS(fcntl)}, {is(1, F_SETFL), has(2, O_ASYNC)});
    add_ioctls(trap(), {FIOSETOWN, SIOCSPGRP, FIOASYNC});
  }

  void add_other_processes() {
    add(trap(refuse(EPERM)), {SCMP_SYS(prlimit64)}, {nonzero(0), nonzero(2)});
    // The supervisor marks nested sandboxes with this limit, which the kernel no longer uses.
    add(trap(), {SCMP_SYS(prlimit64)}, {is(1, RLIMIT_LOCKS)});
    add(trap(), {SCMP_SYS(setrlimit)}, {is(0, RLIMIT_LOCKS)});
    add(trap(),
        {SCMP_SYS(sched_setaffinity), SCMP_SYS(sched_setscheduler), SCMP_SYS(sched_setparam), SCMP_SYS(sched_setattr)},
        {nonzero(0)});
    add(trap(), {SCMP_SYS(setpriority), SCMP_SYS(ioprio_set)});
    add(trap(refuse(EACCES)),
        {SCMP_SYS(shmget), SCMP_SYS(shmat), SCMP_SYS(shmctl), SCMP_SYS(semget), SCMP_SYS(semop), SCMP_SYS(semtimedop),
         SCMP_SYS(semctl), SCMP_SYS(msgget), SCMP_SYS(msgsnd), SCMP_SYS(msgrcv), SCMP_SYS(msgctl)});
    add(refuse(EACCES), {SCMP_SYS(mq_open), SCMP_SYS(mq_unlink)});
  }

  void add_kernel_surface() {
    // clone3 hides its flags in memory; every libc falls back to clone.
    add(refuse(ENOSYS),
        {SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register), SCMP_SYS(clone3),
         SCMP_SYS(add_key), SCMP_SYS(request_key), SCMP_SYS(keyctl), SCMP_SYS(uselib)});
    add(refuse(EPERM), {SCMP_SYS(bpf), SCMP_SYS(open_by_handle_at), SCMP_SYS(setns), SCMP_SYS(syslog)});
    add(trap(refuse(EPERM)), {SCMP_SYS(clone), SCMP_SYS(unshare)}, {has(0, CLONE_NEWUSER)});
    if (!needs_.supervised) return;
    // A later filter's listener would answer in the supervisor's place once the supervisor is gone.
    add(refuse(EBUSY), {SCMP_SYS(seccomp)}, {has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)});
    // A process that is not dumpable cannot be read by the supervisor, so the call succeeds and does nothing.
    add(refuse(0), {SCMP_SYS(prctl)}, {is(0, PR_SET_DUMPABLE)});
  }

  Filter compile() {
    const Fd memory(::memfd_create("filter", MFD_CLOEXEC));
    check(memory ? seccomp_export_bpf(context_.get(), memory.get()) : -errno);
    ::lseek(memory.get(), 0, SEEK_SET);
    const std::string bytes = read_all(memory.get(), sizeof(sock_filter) * BPF_MAXINSNS).value_or("");
    check(bytes.empty() ? -EIO : 0);
    // libseccomp cannot compare syscall numbers. This also refuses x32, whose numbers are all high.
    Filter filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                  BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, abi::kNewestKnownSyscall, 0, 1),
                  BPF_STMT(BPF_RET | BPF_K, refuse(ENOSYS))};
    const std::size_t prologue = filter.size();
    filter.resize(prologue + bytes.size() / sizeof(sock_filter));
    std::memcpy(filter.data() + prologue, bytes.data(), bytes.size());
    return filter;
  }

  const FilterNeeds& needs_;
  std::unique_ptr<void, void (*)(scmp_filter_ctx)> context_;
};

}  // namespace

FilterNeeds filter_needs(const Policy& policy, const HostAbilities& host) {
  return {.supervised = host.can_supervise,
          .landlock_abi = std::min(host.landlock_abi, abi::kUdp),  // no later one changes the filter
          .watch = host.can_supervise ? policy.watch : Watch::none,
          .trap_listings = policy.files.supervisor_lists,
          .trap_exec = policy.watch == Watch::all || !brokered_names(policy.commands).empty(),
          .trap_every_socket = !host.can_copy_fds,
          .network_open = policy.network.mode == NetworkMode::open,
          .nothing_writable = policy.files.read_only && policy.tmpdir.empty()};
}

Filter compile_filter(const FilterNeeds& needs) {
  return FilterBuilder(needs).build();
}

}  // namespace cordon
