// Mode, owner, times, extended attributes and inode flags. Landlock sees none of these, so none may be left to the
// kernel: each is made on a descriptor that the supervisor has checked.
#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include <array>

#include "base/path.h"
#include "supervisor/traps/files/git.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/open.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

using Locator = Resolved (*)(TrapContext&, Call&);
using Times = std::optional<std::array<timespec, 2>>;

Resolved by_path(TrapContext& context, Call& call) {
  return context.resolve(call, AT_FDCWD, 0, LastLink::follow);
}

Resolved by_link(TrapContext& context, Call& call) {
  return context.resolve(call, AT_FDCWD, 0, LastLink::keep);
}

Resolved by_fd(TrapContext& context, Call& call) {
  const int fd = call.integer(0);
  if (fd < 0) return {.error = EBADF};
  if (!context.plan.can_copy_fds()) {
    if ((call.fd_field(fd, "flags", 8).value_or(0) & O_PATH) != 0) return {.error = EBADF};
    return resolve_descriptor(call, fd);
  }
  Fd file = call.copy_fd(fd);
  if ((::fcntl(file.get(), F_GETFL) & O_PATH) != 0) return {.error = EBADF};
  return resolve_object(std::move(file));
}

// `kFlags` is the argument that holds AT_ flags, if any does.
template <int kFlags>
Resolved by_at(TrapContext& context, Call& call) {
  const int flags = kFlags < 0 ? 0 : call.integer(kFlags);
  if ((flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) != 0) return {.error = EINVAL};
  const std::string path = call.string(1);
  if (path.empty() && (flags & AT_EMPTY_PATH) != 0) return resolve_descriptor(call, call.integer(0));
  return resolve(call, context.keeper, call.integer(0), path,
                 (flags & AT_SYMLINK_NOFOLLOW) != 0 ? LastLink::keep : LastLink::follow);
}

// The time calls take a null path to mean the descriptor itself.
template <int kFlags>
Resolved by_at_or_fd(TrapContext& context, Call& call) {
  if (call.argument(1) != 0 || call.integer(0) == AT_FDCWD) return by_at<kFlags>(context, call);
  return kFlags >= 0 && call.integer(kFlags) != 0 ? Resolved{.error = EINVAL} : by_fd(context, call);
}

// `action` gets a descriptor, which may be an O_PATH one.
Reply change(TrapContext& context, Call& call, const Operation& operation, Resolved target,
             const std::function<long(int)>& action) {
  if (!target.status) return Reply::fail(target.error != 0 ? target.error : ENOENT);
  if (target.has_trailing_slash() && !target.is(S_IFDIR)) return Reply::fail(ENOTDIR);
  // A server sets the mode of the socket that it has bound, which may be all that it was granted there.
  const bool own_socket = target.is(S_IFSOCK) && context.sockets.has_path(*target.status) &&
                          decide_file(context.files(), target.path, Access::write).grant == nullptr;
  const bool checked_by_name = !is_anonymous(target) && !is_own_terminal(context, target) && !own_socket;
  const Grant* grant = checked_by_name ? require_access(context, call, operation, target, Access::write) : nullptr;
  if (grant != nullptr && grant->kind == GrantKind::device) {
    // `touch /dev/null` works for everyone outside, and changes nothing that matters.
    if (operation == Operation::set_times) return Reply::done();
    throw Refusal{{operation, target.path, {.rule = Rule::device, .reason = "a device can only be opened"}}};
  }
  if (grant != nullptr && grant->kind == GrantKind::scratch && grant->path == target.path && !grant->create) {
    throw Refusal{{operation, target.path, {.rule = Rule::shared_directory, .reason = "other programs share it"}}};
  }
  const bool has_name = checked_by_name && target.status->st_nlink > 0;
  if (has_name) prepare_change(context, grant, target.path);
  const Fd handle = target.object ? std::move(target.object) : target.open_handle();
  if (action(handle.get()) < 0) return Reply::fail(errno);
  if (has_name) note_change(context, grant, operation, target.path);
  return {.repeatable = operation != Operation::set_xattr};
}

template <Locator kLocate, int kMode>
Reply change_mode(TrapContext& context, Call& call) {
  const auto mode = static_cast<mode_t>(call.argument(kMode));
  Resolved target = kLocate(context, call);
  if (target.is(S_IFLNK)) return Reply::fail(EOPNOTSUPP);
  // Agents make their stores private each time, and fail if they cannot. Where one is private already, nothing changes.
  if (target.status && (mode & 077) == 0 && (target.status->st_mode & 07777) == mode) {
    const FileDecision decision = decide_file(context.files(), target.path, Access::write);
    if (decision.grant != nullptr && decision.restriction != nullptr) return Reply::done();
  }
  if (auto reply = answer_for_git(context, call, {.kind = FileAttempt::Kind::chmod, .target = target, .mode = mode}))
    return std::move(*reply);
  if (target.is(S_IFDIR) && (mode & (S_IRUSR | S_IXUSR)) != (S_IRUSR | S_IXUSR)) note_linked_restricted(context);
  return change(context, call, Operation::chmod, std::move(target), [&](int fd) {
    return ::fchmod(fd, mode) == 0 ? 0 : errno == EBADF ? ::chmod(own_fd_path(fd).c_str(), mode) : -1;
  });
}

template <Locator kLocate, int kOwner>
Reply change_owner(TrapContext& context, Call& call) {
  const auto owner = static_cast<uid_t>(call.argument(kOwner));
  const auto group = static_cast<gid_t>(call.argument(kOwner + 1));
  return change(context, call, Operation::chown, kLocate(context, call),
                [&](int fd) { return ::fchownat(fd, "", owner, group, AT_EMPTY_PATH); });
}

Times from_timespecs(const Call& call, std::uint64_t address) {
  return call.read<std::array<timespec, 2>>(address);
}

Times from_timevals(const Call& call, std::uint64_t address) {
  const auto given = call.read<std::array<timeval, 2>>(address);
  const auto convert = [](const timeval& time) {
    if (time.tv_usec < 0 || time.tv_usec >= 1000000) throw CallError{EINVAL};
    return timespec{time.tv_sec, time.tv_usec * 1000};
  };
  return std::array{convert(given[0]), convert(given[1])};
}

Times from_utimbuf(const Call& call, std::uint64_t address) {
  const auto given = call.read<utimbuf>(address);
  return std::array{timespec{given.actime, 0}, timespec{given.modtime, 0}};
}

template <Locator kLocate, int kTimes, Times (*kRead)(const Call&, std::uint64_t)>
Reply change_times(TrapContext& context, Call& call) {
  const Times times = call.argument(kTimes) == 0 ? std::nullopt : kRead(call, call.argument(kTimes));
  return change(context, call, Operation::set_times, kLocate(context, call),
                [&](int fd) { return ::utimensat(fd, "", times ? times->data() : nullptr, AT_EMPTY_PATH); });
}

template <Locator kLocate>
Reply set_attribute(TrapContext& context, Call& call) {
  const std::string name = call.string(1, XATTR_NAME_MAX, ERANGE);
  if (call.argument(3) > XATTR_SIZE_MAX) return Reply::fail(E2BIG);
  const std::string value = call.bytes(call.argument(2), call.argument(3));
  if (name == "system.posix_acl_access") note_linked_restricted(context);  // it sets the mode too
  return change(context, call, Operation::set_xattr, kLocate(context, call), [&](int fd) {
    return ::setxattr(own_fd_path(fd).c_str(), name.c_str(), value.data(), value.size(), call.integer(4));
  });
}

template <Locator kLocate>
Reply remove_attribute(TrapContext& context, Call& call) {
  const std::string name = call.string(1, XATTR_NAME_MAX, ERANGE);
  return change(context, call, Operation::set_xattr, kLocate(context, call),
                [&](int fd) { return ::removexattr(own_fd_path(fd).c_str(), name.c_str()); });
}

template <unsigned long kRequest, typename Value>
Reply change_flags(TrapContext& context, Call& call) {
  auto value = call.read<Value>(call.argument(2));
  Resolved target = by_fd(context, call);
  if (target.status && !target.is(S_IFREG) && !target.is(S_IFDIR)) return Reply::fail(ENOTTY);
  // In a directory that ignores case, a restricted name would have other spellings.
  if constexpr (kRequest == FS_IOC_SETFLAGS) {
    if ((value & FS_CASEFOLD_FL) != 0 && context.files().case_blind_tree.empty()) return Reply::fail(EPERM);
  }
  return change(context, call, Operation::set_flags, std::move(target), [&](int fd) {
    const Fd reopened = context.plan.can_copy_fds() ? Fd() : checked(open_path(own_fd_path(fd), O_RDONLY | O_NONBLOCK));
    return ::ioctl(reopened ? reopened.get() : fd, kRequest, &value);
  });
}

}  // namespace

// clang-format off
Reply trap_chmod(TrapContext& t, Call& c) { return change_mode<by_path, 1>(t, c); }
Reply trap_fchmod(TrapContext& t, Call& c) { return change_mode<by_fd, 1>(t, c); }
Reply trap_fchmodat(TrapContext& t, Call& c) { return change_mode<by_at<-1>, 2>(t, c); }
Reply trap_fchmodat2(TrapContext& t, Call& c) { return change_mode<by_at<3>, 2>(t, c); }
Reply trap_chown(TrapContext& t, Call& c) { return change_owner<by_path, 1>(t, c); }
Reply trap_lchown(TrapContext& t, Call& c) { return change_owner<by_link, 1>(t, c); }
Reply trap_fchown(TrapContext& t, Call& c) { return change_owner<by_fd, 1>(t, c); }
Reply trap_fchownat(TrapContext& t, Call& c) { return change_owner<by_at<4>, 2>(t, c); }
Reply trap_utime(TrapContext& t, Call& c) { return change_times<by_path, 1, from_utimbuf>(t, c); }
Reply trap_utimes(TrapContext& t, Call& c) { return change_times<by_path, 1, from_timevals>(t, c); }
Reply trap_futimesat(TrapContext& t, Call& c) { return change_times<by_at_or_fd<-1>, 2, from_timevals>(t, c); }
Reply trap_utimensat(TrapContext& t, Call& c) { return change_times<by_at_or_fd<3>, 2, from_timespecs>(t, c); }
Reply trap_setxattr(TrapContext& t, Call& c) { return set_attribute<by_path>(t, c); }
Reply trap_lsetxattr(TrapContext& t, Call& c) { return set_attribute<by_link>(t, c); }
Reply trap_fsetxattr(TrapContext& t, Call& c) { return set_attribute<by_fd>(t, c); }
Reply trap_removexattr(TrapContext& t, Call& c) { return remove_attribute<by_path>(t, c); }
Reply trap_lremovexattr(TrapContext& t, Call& c) { return remove_attribute<by_link>(t, c); }
Reply trap_fremovexattr(TrapContext& t, Call& c) { return remove_attribute<by_fd>(t, c); }
Reply trap_set_flags(TrapContext& t, Call& c) { return change_flags<FS_IOC_SETFLAGS, int>(t, c); }
Reply trap_set_fsxattr(TrapContext& t, Call& c) { return change_flags<FS_IOC_FSSETXATTR, fsxattr>(t, c); }
// clang-format on

}  // namespace cordon
