#include "child/ruleset.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "child/kernel_abi.h"

namespace cordon {
namespace {

constexpr std::uint64_t kExecute = LANDLOCK_ACCESS_FS_EXECUTE;
constexpr std::uint64_t kList = LANDLOCK_ACCESS_FS_READ_DIR;
constexpr std::uint64_t kRead = LANDLOCK_ACCESS_FS_READ_FILE | kList;
constexpr std::uint64_t kWriteContent = LANDLOCK_ACCESS_FS_WRITE_FILE | abi::kFsTruncate;
constexpr std::uint64_t kMakeDevices = LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK;
constexpr std::uint64_t kChangeNames = LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                                       LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                                       LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                                       LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER;
constexpr std::uint64_t kWrite = kWriteContent | kChangeNames;
constexpr std::uint64_t kFileRights =
    kExecute | LANDLOCK_ACCESS_FS_READ_FILE | kWriteContent | abi::kFsIoctlDev | abi::kFsResolveUnix;

abi::RulesetAttributes everything_in(int version) {
  const auto since = [version](int first, std::uint64_t bits) { return version >= first ? bits : 0; };
  const std::uint64_t first_rights = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
  return {.fs = first_rights | since(abi::kRefer, LANDLOCK_ACCESS_FS_REFER) | since(abi::kTruncate, abi::kFsTruncate) |
                since(abi::kIoctlDev, abi::kFsIoctlDev) | since(abi::kResolveUnix, abi::kFsResolveUnix),
          .net = since(abi::kTcp, abi::kNetTcp) | since(abi::kUdp, abi::kNetUdp),
          .scoped = since(abi::kScopes, abi::kScopeAbstractAndSignal)};
}

Fd create_ruleset(const abi::RulesetAttributes& handled) {
  return Fd(static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
}

class Ruleset {
 public:
  explicit Ruleset(const abi::RulesetAttributes& handled) : fd_(create_ruleset(handled)), handled_(handled.fs) {
    if (!fd_) throw_errno("landlock-failed", "create a Landlock ruleset");
  }

  // What has gone, or has become a symlink, is given nothing.
  void allow(const std::string& path, std::uint64_t rights, int directory = AT_FDCWD) {
    if ((rights & handled_) == 0) return;
    const Fd handle(open_without_links(directory, path.c_str(), O_PATH));
    if (handle && !allow(handle.get(), rights)) throw_errno("landlock-failed", "grant " + path);
  }

  bool allow(int fd, std::uint64_t rights) {
    const auto status = status_of(fd);
    if (!status || S_ISLNK(status->st_mode)) return true;
    const landlock_path_beneath_attr rule{rights & handled_ & (S_ISDIR(status->st_mode) ? ~0ULL : kFileRights), fd};
    return rule.allowed_access == 0 ||
           ::syscall(SYS_landlock_add_rule, fd_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
  }

  // Pipes and sockets are refused as rules, and need none.
  void allow_reopening(std::span<const int> stdio) {
    for (const int fd : stdio) {
      const auto status = status_of(fd);
      const int flags = ::fcntl(fd, F_GETFL);
      if (!status || S_ISDIR(status->st_mode) || !gives_access(flags)) continue;
      const bool writes = (flags & O_ACCMODE) != O_RDONLY;
      const bool reads = (flags & O_ACCMODE) != O_WRONLY;
      allow(fd, (reads ? kRead : 0) | (writes ? kWriteContent | abi::kFsIoctlDev : 0));
    }
  }

  Fd take() { return std::move(fd_); }

 private:
  Fd fd_;
  std::uint64_t handled_;
};

// Landlock cannot take a right away, so a tree that holds a hidden path is granted piece by piece.
void allow_around_hidden(Ruleset& ruleset, const FilePolicy& files, const std::string& path, std::uint64_t rights) {
  std::vector<const Restriction*> beneath;
  for (const Restriction& rule : files.restrictions) {
    if (rule.hides && !rule.pattern.is_glob() && rule.reach(path) != Reach::none) beneath.push_back(&rule);
  }
  if (beneath.empty()) return ruleset.allow(path, rights);
  for (const Restriction* rule : beneath) {
    if (rule->reach(path) != Reach::covered) continue;
    for (const std::string& exception : rule->exceptions) {
      if (is_within(exception, path)) allow_around_hidden(ruleset, files, exception, rights);
    }
    return;
  }
  const Fd directory(open_without_links(AT_FDCWD, path.c_str(), O_PATH | O_DIRECTORY));
  for (const std::string& name : directory ? list_directory(".", directory.get()) : Strings{}) {
    const std::string child = join_path(path, name);
    if (std::ranges::any_of(beneath, [&](const Restriction* rule) { return rule->reach(child) != Reach::none; })) {
      allow_around_hidden(ruleset, files, child, rights);
    } else {
      ruleset.allow(name, rights, directory.get());
    }
  }
}

void allow_grant(Ruleset& ruleset, const Plan& plan, const Grant& grant) {
  std::uint64_t reading = 0;
  std::uint64_t other = 0;
  if (includes(grant.access, Access::read)) reading = kRead | (grant.executable ? kExecute : 0);
  if (includes(grant.access, Access::write)) {
    other = abi::kFsIoctlDev;
    if (!plan.is_guarded(grant) || !plan.traps_files())
      other |= grant.kind == GrantKind::device ? kWriteContent : kWrite;
    // Every open asks for this right, and Landlock climbs to the root until it has it. The filter traps each way of
    // truncating a file that is not open for writing, as it must before ABI 3.
    if (plan.is_guarded(grant) && grant.kind == GrantKind::tree) other |= abi::kFsTruncate;
  }
  if (!plan.is_split(grant)) return ruleset.allow(grant.path, reading | other);
  ruleset.allow(grant.path, other | (plan.trap_listings ? 0 : kList));
  allow_around_hidden(ruleset, plan.files(), grant.path, reading);
}

}  // namespace

bool accepts_landlock_abi(int version) {
  return static_cast<bool>(create_ruleset(everything_in(version)));
}

Fd sandbox_ruleset(const Plan& plan, std::span<const int> stdio, int executable, int library) {
  if (!plan.has_landlock()) return {};
  abi::RulesetAttributes handled = everything_in(plan.landlock_abi);
  // No port is ever granted: the supervisor connects and binds, having seen the whole address.
  if (plan.network_open) handled.net = 0;
  if (plan.supervised && !plan.relay_udp) handled.net &= ~abi::kNetUdp;  // the supervisor makes harmless sockets
  Ruleset ruleset(handled);
  for (const Grant& grant : plan.files().grants) allow_grant(ruleset, plan, grant);
  // For datagrams and unsupervised runs. A whole subtree might hold a hidden socket, so it is left to the supervisor.
  for (const SocketGrant& grant : plan.files().sockets) {
    if (grant.scope == SocketScope::file && grant.path.starts_with('/') && !is_directory(grant.path) &&
        socket_verdict(plan.files(), grant.path).allowed) {
      ruleset.allow(grant.path, abi::kFsResolveUnix);
    }
  }
  if (executable >= 0) ruleset.allow(executable, kRead | kExecute);
  if (library >= 0) ruleset.allow(library, kRead);
  ruleset.allow_reopening(stdio);
  return ruleset.take();
}

Fd trap_thread_ruleset(const Plan& plan, std::span<const int> stdio, const Strings& extra_trees) {
  if (!plan.has_landlock()) return {};
  Ruleset ruleset({.fs = everything_in(plan.landlock_abi).fs & (kWrite | kMakeDevices)});
  for (const Grant& grant : plan.files().grants) {
    if (!includes(grant.access, Access::write)) continue;
    // An atomic save works in the file's directory.
    ruleset.allow(grant.kind == GrantKind::file ? std::string(parent_path(grant.path)) : grant.path, kWrite);
  }
  for (const SocketGrant& grant : plan.files().sockets) {
    if (!grant.bind || !grant.path.starts_with('/')) continue;
    ruleset.allow(grant.scope == SocketScope::file ? std::string(parent_path(grant.path)) : grant.path,
                  LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_REMOVE_FILE);
  }
  for (const std::string& tree : extra_trees) ruleset.allow(tree, kWrite);
  // The keeper, which starts from this thread, removes TMPDIR if the supervisor dies.
  const std::string& tmpdir = plan.policy().tmpdir;
  if (!tmpdir.empty()) ruleset.allow(std::string(parent_path(tmpdir)), LANDLOCK_ACCESS_FS_REMOVE_DIR);
  ruleset.allow("/dev/pts", kWriteContent);
  ruleset.allow("/proc", kWriteContent);
  ruleset.allow_reopening(stdio);
  return ruleset.take();
}

Fd ruleset_moving_no_directory(bool nor_symlink) {
  Ruleset ruleset(
      {.fs = LANDLOCK_ACCESS_FS_REFER | LANDLOCK_ACCESS_FS_MAKE_DIR | (nor_symlink ? LANDLOCK_ACCESS_FS_MAKE_SYM : 0)});
  ruleset.allow("/", LANDLOCK_ACCESS_FS_REFER);
  return ruleset.take();
}

Fd ruleset_binding_beneath(int directory) {
  Ruleset ruleset({.fs = LANDLOCK_ACCESS_FS_MAKE_SOCK});
  ruleset.allow(directory, LANDLOCK_ACCESS_FS_MAKE_SOCK);
  return ruleset.take();
}

bool enter_ruleset(int ruleset) {
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         (ruleset < 0 || ::syscall(SYS_landlock_restrict_self, ruleset, 0) == 0);
}

}  // namespace cordon
