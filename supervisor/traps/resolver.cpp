#include "supervisor/traps/resolver.h"

#include <linux/openat2.h>

#include <algorithm>

#include "base/path.h"
#include "base/process_table.h"

namespace cordon {
namespace {

constexpr int kMostLinks = 40;

// Where one of the supervisor's own descriptors leads.
std::optional<std::string> path_of(int fd) {
  static const Fd directory = open_path("/proc/self/fd", O_PATH | O_DIRECTORY);
  return directory ? read_link(std::to_string(fd), directory.get()) : read_link(own_fd_path(fd));
}

Fd open_directory(int from, const std::string& path) {
  return Fd(open_without_links(from, path.c_str(), O_PATH | O_DIRECTORY));
}

// Walks a path one directory at a time, reading each symlink by hand: the kernel would take /proc/self, and every
// link beneath it, for the supervisor's own.
class Walk {
 public:
  Walk(Caller& caller, pid_t keeper, std::uint64_t restrictions)
      : caller_(caller), keeper_(keeper), restrictions_(restrictions) {}

  Resolved run(int directory, const std::string& path, LastLink last) {
    int error = path.empty() ? ENOENT : start(directory, path);
    bool finished = false;
    while (error == 0 && !finished) error = pending_.size() > 1 ? descend() : finish(last, finished);
    if (error != 0) return {.error = error, .name_failed = result_.name_failed};
    return std::move(result_);
  }

 private:
  bool restricted(std::uint64_t flags) const { return (restrictions_ & flags) != 0; }

  void push(std::string_view path) {
    if (pending_.empty()) trailing_slash_ = trailing_slash_ || path.ends_with('/');
    const Strings names = split(path, '/');
    if (names.empty()) pending_.emplace_back(".");
    pending_.insert(pending_.end(), names.rbegin(), names.rend());
    may_leap_ = true;
  }

  int start(int directory, const std::string& path) {
    push(path);
    if (path.starts_with('/') && !restricted(RESOLVE_IN_ROOT)) return jump_to_root();
    const auto base = caller_.proc_link(directory);
    if (!base) return errno == ENOENT ? EBADF : errno;
    if (!base->starts_with('/')) return ENOTDIR;
    here_ = *base;
    base_fd_ = directory;
    if (restricted(RESOLVE_IN_ROOT | RESOLVE_BENEATH)) root_ = here_;
    return 0;
  }

  int jump_to_root() {
    if (restricted(RESOLVE_BENEATH)) return EXDEV;
    here_ = root_;
    directory_.reset();
    base_fd_.reset();
    return 0;
  }

  // Opens `here_` if that has been put off. Its path may be gone, or cross a directory that cannot be searched.
  int open_here() {
    if (directory_) return 0;
    if (!here_.ends_with(kDeleted)) directory_ = open_directory(AT_FDCWD, here_);
    if (directory_ || !base_fd_) return directory_ ? 0 : errno;
    directory_ = caller_.open_proc(proc_name_of(*base_fd_), O_PATH | O_DIRECTORY);
    if (!directory_) return errno;
    // The descriptor may have been swapped since its name was read.
    return path_of(directory_.get()) == here_ ? 0 : EAGAIN;
  }

  // The usual case: all the directories before the last name hold no symlink, and one call opens them.
  bool leap() {
    if (!std::exchange(may_leap_, false) || restricted(RESOLVE_NO_XDEV) || here_.ends_with(kDeleted)) return false;
    std::string route;
    for (auto name = pending_.rbegin(); name + 1 != pending_.rend(); ++name) {
      if (*name == "..") return false;
      if (*name != ".") (route.empty() ? route : route += '/') += *name;
    }
    std::string target = join_path(here_, route);
    Fd opened =
        directory_ ? open_directory(directory_.get(), route.empty() ? "." : route) : open_directory(AT_FDCWD, target);
    if (!opened) return false;
    directory_ = std::move(opened);
    here_ = std::move(target);
    pending_.erase(pending_.begin() + 1, pending_.end());
    return true;
  }

  int descend() {
    if (leap()) return 0;
    const std::string name = std::move(pending_.back());
    pending_.pop_back();
    const int error = enter(name);
    return error == ELOOP ? follow(name) : error;
  }

  int enter(const std::string& name) {
    if (const int error = open_here()) return error;
    if (name == ".." && here_ == root_) return restricted(RESOLVE_BENEATH) ? EXDEV : 0;
    if (restricted(RESOLVE_NO_XDEV) && name != "." && is_mount_point(name == ".." ? "." : name)) return EXDEV;
    Fd next = open_directory(directory_.get(), name);
    if (!next) return errno;
    directory_ = std::move(next);
    if (name == "..") return learn_where_above();
    if (name != ".") here_ = join_path(here_, name);
    return 0;
  }

  // Another run may have moved the directory that was just left, so the one above is asked for its name.
  int learn_where_above() {
    const auto above = path_of(directory_.get());
    if (!above) return errno;
    if (*above != parent_path(here_) && restricted(RESOLVE_BENEATH | RESOLVE_IN_ROOT)) return EAGAIN;
    here_ = *above;
    return here_.starts_with('/') ? 0 : ENOENT;
  }

  int finish(LastLink last, bool& finished) {
    const std::string name = std::move(pending_.back());
    pending_.pop_back();
    const bool dots = name == "." || name == "..";
    if (const int error = dots ? enter(name) : open_here()) return error;
    const auto status = link_status_of(dots ? "." : name, directory_.get());
    result_.name_failed = !status && errno == ENAMETOOLONG;
    if (!status && errno != ENOENT) return errno;
    const bool follows =
        last == LastLink::follow || last == (trailing_slash_ ? LastLink::keep : LastLink::follow_to_create);
    if (status && S_ISLNK(status->st_mode) && follows) {
      const int error = follow(name);
      finished = pending_.empty();
      return error;
    }
    if (status && restricted(RESOLVE_NO_XDEV) && !dots && is_mount_point(name)) return EXDEV;
    result_.path = dots ? here_ : join_path(here_, name);
    result_.name = dots ? "." : name;
    result_.spelled_name = trailing_slash_ ? name + "/" : name;
    result_.parent = std::move(directory_);
    result_.status = status;
    finished = true;
    return 0;
  }

  bool is_mount_point(const std::string& name) const {
    struct statx status{};
    return ::statx(directory_.get(), name.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  }

  int follow(const std::string& name) {
    if (restricted(RESOLVE_NO_SYMLINKS) || ++links_followed_ > kMostLinks) return ELOOP;
    if (is_within(here_, "/proc")) {
      result_.through_proc = true;
      if (here_ != "/proc" && parse_unsigned(split(here_, '/')[1])) return follow_magic_link(name);
      if (here_ == "/proc" && (name == "self" || name == "thread-self")) {
        push(std::to_string(caller_.process()) + (name == "self" ? "" : "/task/" + std::to_string(caller_.thread())));
        return 0;
      }
    }
    if (is_planted_in_shared_directory(name)) return EACCES;
    const auto target = read_link(name, directory_.get());
    if (!target) return errno;
    result_.links.push_back(join_path(here_, name));
    push(*target);
    return target->starts_with('/') ? jump_to_root() : 0;
  }

  // The kernel's protected_symlinks rule.
  bool is_planted_in_shared_directory(const std::string& name) const {
    const auto link = link_status_of(name, directory_.get());
    if (!link || link->st_uid == ::geteuid()) return false;
    const auto holder = status_of(directory_.get());
    return holder && (holder->st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH) && holder->st_uid != link->st_uid;
  }

  int follow_magic_link(const std::string& name) {
    if (restricted(RESOLVE_NO_MAGICLINKS)) return ELOOP;
    if (restricted(RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_NO_XDEV)) return EXDEV;
    const auto owner = static_cast<pid_t>(*parse_unsigned(split(here_, '/')[1]));
    if (owner != caller_.process() && !descends_from(owner, keeper_)) return EACCES;
    Fd object = open_at(directory_.get(), name, O_PATH | (pending_.empty() && !trailing_slash_ ? 0 : O_DIRECTORY));
    if (!object) return errno;
    if (pending_.empty()) {
      Resolved found = resolve_object(std::move(object));
      found.links = std::move(result_.links);
      result_ = std::move(found);
      return result_.error;
    }
    const auto path = path_of(object.get());
    if (!path || !path->starts_with('/')) return path ? ENOTDIR : errno;
    here_ = *path;
    directory_ = std::move(object);
    may_leap_ = true;
    return 0;
  }

  Caller& caller_;
  pid_t keeper_;
  std::uint64_t restrictions_;
  std::string root_ = "/";
  std::string here_;
  Fd directory_;                // `here_`, once it has been opened
  std::optional<int> base_fd_;  // the caller's descriptor for `here_`, until then
  Strings pending_;             // the next name is last
  bool trailing_slash_ = false;
  bool may_leap_ = false;
  int links_followed_ = 0;
  Resolved result_;
};

}  // namespace

Fd Resolved::open_handle() const {
  return checked(object ? duplicate(object.get()) : open_at(parent.get(), name, O_PATH | O_NOFOLLOW));
}

Resolved resolve(Caller& caller, pid_t keeper, int directory, const std::string& path, LastLink last,
                 std::uint64_t restrictions) {
  return Walk(caller, keeper, restrictions).run(directory, path, last);
}

std::string spell_from_root(Caller& caller, int directory, const std::string& path) {
  if (path.empty() || path.starts_with('/')) return path;
  const std::string base = caller.proc_link(directory).value_or("");
  return base.starts_with('/') && !base.ends_with(kDeleted) ? join_path(base, path) : "";
}

Resolved resolve_descriptor(Caller& caller, int fd) {
  Fd object = caller.open_proc(proc_name_of(fd), O_PATH);
  if (!object) return {.error = errno == ENOENT ? EBADF : errno};
  return resolve_object(std::move(object));
}

Resolved resolve_object(Fd object) {
  auto path = path_of(object.get());
  if (!path) return {.error = errno};
  Resolved result{.path = std::move(*path), .status = status_of(object.get()), .through_proc = true};
  if (!result.status) return {.error = errno};
  if (result.path.ends_with(kDeleted)) {
    const auto named = link_status_of(result.path);
    if (!named || !same_file(*named, *result.status)) result.path.resize(result.path.size() - kDeleted.size());
  }
  result.object = std::move(object);
  return result;
}

}  // namespace cordon
