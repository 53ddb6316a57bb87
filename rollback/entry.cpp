#include "rollback/entry.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>

#include <fmt/format.h>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

using Statx = struct statx;

constexpr std::int64_t kSecond = 1'000'000'000;
constexpr int kDirectoryHandle = O_PATH | O_DIRECTORY | O_NOFOLLOW;

Fd open_directory(const std::string& path) {
  open_how how{.flags = kDirectoryHandle | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  Fd directory(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
  if (directory || errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return directory;
  // Too long for one call, or through a directory that was locked.
  directory = open_path("/", kDirectoryHandle);
  for (const std::string& name : split(path, '/')) {
    if (!directory) break;
    const Unlock searchable(directory.get(), S_IXUSR);
    directory = open_at(directory.get(), name, kDirectoryHandle);
  }
  return directory;
}

bool is_kept_xattr(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("system.posix_acl_");
}

Strings xattr_names(const std::string& path) {
  const ssize_t size = ::listxattr(path.c_str(), nullptr, 0);
  if (size <= 0) return {};
  std::string list(static_cast<std::size_t>(size), '\0');
  insist(::listxattr(path.c_str(), list.data(), list.size()) >= 0);
  Strings names = split(list, '\0');
  std::erase_if(names, [](const std::string& name) { return !is_kept_xattr(name); });
  return names;
}

void apply_xattrs(int handle, const std::map<std::string, std::string>& wanted) {
  const std::string path = own_fd_path(handle);
  const Strings present = xattr_names(path);
  if (present.empty() && wanted.empty()) return;
  for (const std::string& name : present) {
    const Unlock writable(handle, S_IWUSR);
    if (!wanted.contains(name)) insist(::removexattr(path.c_str(), name.c_str()) == 0);
  }
  for (const auto& [name, value] : wanted) {
    const Unlock writable(handle, name.starts_with("user.") ? S_IWUSR : 0);
    insist(::setxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0) == 0);
  }
}

// An empty name stands for `directory` itself, which may be any handle.
FileState state_in(int directory, const std::string& name) {
  Statx status{};
  if (::statx(directory, name.c_str(), AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) !=
      0) {
    insist(errno == ENOENT || errno == ENAMETOOLONG);
    return {};
  }
  FileState state{.mode = status.stx_mode,
                  .uid = status.stx_uid,
                  .gid = status.stx_gid,
                  .size = status.stx_size,
                  .links = status.stx_nlink,
                  .modified = {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec},
                  .changed = {status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec}};
  // A device's number can differ after a reboot, so it is only the second choice.
  state.inode = (status.stx_mask & STATX_BTIME) != 0
                    ? fmt::format("{}@{}.{}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec)
                    : fmt::format("{}@{}:{}", status.stx_ino, status.stx_dev_major, status.stx_dev_minor);
  if (S_ISLNK(state.mode)) state.target = read_link(name, directory).value_or("");
  return state;
}

}  // namespace

FileTime FileTime::now() {
  return of(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

FileTime FileTime::of(std::int64_t total_nanoseconds) {
  return {total_nanoseconds / kSecond, total_nanoseconds % kSecond};
}

std::int64_t FileTime::total() const {
  return std::clamp<std::int64_t>(seconds, 0, std::int64_t{1} << 33) * kSecond + nanoseconds;
}

std::string FileTime::text() const {
  return format_time(std::chrono::system_clock::time_point(std::chrono::nanoseconds(total())));
}

void insist(bool succeeded) {
  if (!succeeded) throw SystemFailure{errno != 0 ? errno : EIO};
}

Unlock::Unlock(int fd, mode_t bits) {
  const auto status = status_of(fd);
  if (!status || (status->st_mode & bits) == bits || status->st_uid != ::geteuid()) return;
  mode_ = status->st_mode & 07777;
  handle_ = duplicate(fd);
  if (handle_ && ::chmod(own_fd_path(fd).c_str(), mode_ | bits) != 0) handle_.reset();
}

Unlock::~Unlock() {
  const int error = errno;
  if (handle_) ::chmod(own_fd_path(handle_.get()).c_str(), mode_);
  errno = error;
}

Entry::Entry(Fd directory, std::string name, Intent intent)
    : directory_(std::move(directory)),
      name_(std::move(name)),
      unlock_(directory_.get(), intent == Intent::change ? S_IWUSR | S_IXUSR : S_IXUSR) {}

std::optional<Entry> Entry::find(const std::string& path, Intent intent) {
  Fd directory = open_directory(std::string(parent_path(path)));
  if (directory) return Entry(std::move(directory), path == "/" ? "." : std::string(base_name(path)), intent);
  insist(errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
  return std::nullopt;
}

Entry Entry::at(const std::string& path, Intent intent) {
  auto entry = find(path, intent);
  insist(entry.has_value());
  return std::move(*entry);
}

Fd Entry::handle() const {
  Fd handle = open_at(directory(), name_, O_PATH | O_NOFOLLOW);
  insist(static_cast<bool>(handle));
  return handle;
}

FileState Entry::state() const {
  return state_in(directory(), name_);
}

Fd Entry::open(int flags) const {
  const Fd pinned = handle();
  const auto status = status_of(pinned.get());
  errno = EINVAL;
  insist(status && ((flags & O_DIRECTORY) != 0 ? S_ISDIR(status->st_mode) : S_ISREG(status->st_mode)));
  Fd file = open_path(own_fd_path(pinned.get()), flags);
  if (!file && errno == EACCES) {
    const Unlock allowed(pinned.get(), (flags & O_ACCMODE) == O_RDONLY ? S_IRUSR : S_IWUSR);
    file = open_path(own_fd_path(pinned.get()), flags);
  }
  insist(static_cast<bool>(file));
  return file;
}

Strings Entry::children() const {
  const Fd readable = open(O_RDONLY | O_DIRECTORY);
  const Unlock listable(readable.get(), S_IRUSR);
  // An empty list also stands for a failure, which must not pass for an empty directory.
  errno = 0;
  Strings names = list_directory(own_fd_path(readable.get()));
  insist(errno == 0);
  return names;
}

FileState state_at_canonical(const std::string& path) {
  try {
    if (path.size() < PATH_MAX) return state_in(AT_FDCWD, path);
  } catch (const SystemFailure& failure) {
    if (failure.error == ENOTDIR) return {};
  }
  return state_at(path);
}

FileState state_at(const std::string& path) {
  if (const Fd handle{open_without_links(AT_FDCWD, path.c_str(), O_PATH | O_NOFOLLOW)}) return state_of(handle.get());
  if (errno == ENOENT) return {};
  const auto entry = Entry::find(path);
  return entry ? entry->state() : FileState{};
}

FileState state_of(int handle) {
  return state_in(handle, "");
}

std::map<std::string, std::string> read_xattrs(int handle) {
  const std::string path = own_fd_path(handle);
  std::map<std::string, std::string> xattrs;
  for (const std::string& name : xattr_names(path)) {
    const Unlock readable(handle, name.starts_with("user.") ? S_IRUSR : 0);
    std::string value(65536, '\0');
    const ssize_t size = ::getxattr(path.c_str(), name.c_str(), value.data(), value.size());
    if (size >= 0) xattrs.emplace(name, value.substr(0, static_cast<std::size_t>(size)));
  }
  return xattrs;
}

void apply_metadata(int handle, const FileState& state) {
  const auto status = status_of(handle);
  errno = status ? EINVAL : errno;
  insist(status && (status->st_mode & S_IFMT) == (state.mode & S_IFMT));
  const bool owned_as_before = (status->st_uid == state.uid && status->st_gid == state.gid) ||
                               ::fchownat(handle, "", state.uid, state.gid, AT_EMPTY_PATH) == 0;
  if (!S_ISLNK(state.mode)) {
    apply_xattrs(handle, state.xattrs);
    // A set-id bit must not pass to a new owner.
    const mode_t mode = state.mode & (owned_as_before || state.is_directory() ? 07777 : 01777);
    insist(::chmod(own_fd_path(handle).c_str(), mode) == 0);
  }
  apply_time(handle, state.modified);
}

void apply_time(int handle, const FileTime& time) {
  const std::array times{timespec{0, UTIME_OMIT}, timespec{time.seconds, time.nanoseconds}};
  insist(::utimensat(AT_FDCWD, own_fd_path(handle).c_str(), times.data(), 0) == 0 || errno == EPERM || errno == EROFS);
}

}  // namespace cordon
