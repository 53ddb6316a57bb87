// Unix sockets: the sandbox's own just work, and the host's need a grant.
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "base/path.h"
#include "child/ruleset.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/net/socket_calls.h"

namespace cordon {
namespace {

constexpr std::size_t kPathOffset = offsetof(sockaddr_un, sun_path);
constexpr const char* kAbstractNames = "abstract sockets";

// A path, or an abstract name with its leading NUL. Empty for a bind that asks the kernel to choose.
std::string name_in(const SocketAddress& address) {
  if (address.family() != AF_UNIX || address.length > sizeof(sockaddr_un)) throw CallError{EINVAL};
  const std::string name(reinterpret_cast<const char*>(&address.storage) + kPathOffset, address.length - kPathOffset);
  return name.starts_with('\0') ? name : name.substr(0, name.find('\0'));
}

SocketAddress address_of(const std::string& path) {
  if (path.size() > sizeof(sockaddr_un::sun_path)) throw CallError{ENAMETOOLONG};
  SocketAddress address{.storage = {.ss_family = AF_UNIX}, .length = static_cast<socklen_t>(kPathOffset + path.size())};
  std::memcpy(reinterpret_cast<char*>(&address.storage) + kPathOffset, path.data(), path.size());
  return address;
}

void require_granted(const TrapContext& context, const std::string& name) {
  Verdict verdict = socket_verdict(context.files(), name);
  if (!verdict.allowed) throw Refusal{{Operation::connect, name, std::move(verdict)}};
}

// Daemons know their own leftover socket by ECONNREFUSED. Connecting a datagram socket tells, and no server sees it.
bool is_stale(const SocketAddress& address) {
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::connect(socket.get(), address.get(), address.length) != 0 && errno == ECONNREFUSED;
}

// An address that leads straight to the checked directory, whatever is moved meanwhile.
SocketAddress pinned_address(const TrapContext& context, const Resolved& target) {
  if (!context.private_cwd) return address_of(own_fd_path(target.parent.get()) + "/" + target.name);
  checked(::fchdir(target.parent.get()));
  return address_of(target.name);
}

bool enter_callers_directory(const TrapContext& context, Call& call, const std::string& name, const Resolved& target) {
  if (!context.private_cwd) return false;
  checked(::fchdir(checked(call.open_proc("cwd", O_PATH)).get()));
  // Another thread of the caller may have changed directory since the name was checked.
  const std::string above(parent_path(name));
  // With no symlink on the way, all of it lies above the claimed name, and so cannot move.
  const auto parent = target.links.empty() ? status_of(Fd(open_without_links(AT_FDCWD, above.c_str(), O_PATH)).get())
                                           : status_of(above);
  return parent && same_file(*parent, status_of(target.parent.get()).value_or(FileStatus{}));
}

// getsockname and peers see the name given to bind, so the caller's spelling is kept where it can be. The kernel walks
// it again, under a layer that keeps it beneath the checked directory. If something is restricted there, the path must
// also have no symlink or dots: to bend such a path, that directory would have to move, with what is restricted in it.
SocketAddress spelling_for_bind(TrapContext& context, Call& call, const std::string& name, const Resolved& target) {
  const bool direct = target.links.empty() && std::ranges::count(split(name, '/'), "..") == 0;
  if (!target.through_proc && (direct || is_wholly_writable(context.files(), parent_path(target.path))) &&
      (name.starts_with('/') || enter_callers_directory(context, call, name, target))) {
    return address_of(name);
  }
  return target.path.size() <= sizeof(sockaddr_un::sun_path) ? address_of(target.path)
                                                             : pinned_address(context, target);
}

// Another run, or this one where renames are not trapped, may have put one of the host's sockets in the new one's
// place.
bool is_newly_bound(const TrapContext& context, int handle, const timespec& bound) {
  struct statx status{};
  if (::statx(handle, "", AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &status) != 0) return false;
  if ((status.stx_mask & STATX_BTIME) == 0) return context.plan.traps_files();
  const auto moment = [](const auto& time) { return std::pair<std::int64_t, std::int64_t>(time.tv_sec, time.tv_nsec); };
  // A file server's clock may be behind, but a move would have changed the ctime.
  return moment(status.stx_btime) >= moment(bound) || moment(status.stx_btime) == moment(status.stx_ctime);
}

Reply bind_path(TrapContext& context, Call& call, const CallerSocket& socket, const std::string& name) {
  const Resolved target = resolve(call, context.keeper, AT_FDCWD, name, LastLink::always_keep);
  if (target.error != 0 || target.status) return Reply::fail(target.status ? EADDRINUSE : target.error);
  const FilePolicy& files = context.files();
  const bool granted =
      find_socket_grant(files, target.path, true) != nullptr && decide_name(files, target.path).restriction == nullptr;
  const Grant* grant = granted ? nullptr : require_name(context, call, Operation::bind, target);
  call.claims.take(target.path, Claim::name);
  // What a glob would restrict does not hold a directory in place, so then no other run may be able to move it.
  const bool deeper = is_restricted_deeper(files, target.path);
  const auto exclusive = deeper ? lock_tree(context, call, target.path) : nullptr;
  if (!granted) prepare_change(context, grant, target.path);
  const mode_t mode = creation_mode(context, call, 0777);
  if (!context.private_cwd) ::fchmod(socket.fd.get(), mode);
  if (context.plan.has_landlock())
    call.nested_rulesets.push_back(std::make_shared<Fd>(ruleset_binding_beneath(target.parent.get())));
  timespec before{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &before);
  bind_for_caller(
      context, call, socket,
      deeper && !exclusive ? pinned_address(context, target) : spelling_for_bind(context, call, name, target));
  Fd handle = target.open_handle();
  if (is_newly_bound(context, handle.get(), before)) context.sockets.add_path(std::move(handle));
  note_change(context, grant, Operation::bind, target.path);
  return Reply::done();
}

}  // namespace

Reply connect_unix(TrapContext& context, Call& call, CallerSocket socket, const SocketAddress& address) {
  const std::string name = name_in(address);
  if (name.empty()) return Reply::fail(EINVAL);
  if (name.starts_with('\0')) {
    call.claims.take(kAbstractNames, Claim::use);
    if (!context.sockets.has_abstract(socket.type, name)) require_granted(context, "@" + name.substr(1));
    return connect_for_caller(context, call, std::move(socket), address);
  }
  const Resolved target = resolve(call, context.keeper, AT_FDCWD, name, LastLink::follow);
  if (!target.status) return Reply::fail(target.error != 0 ? target.error : ENOENT);
  call.claims.take(target.path, Claim::use);  // a bind that is under way has yet to note it
  Fd handle = target.open_handle();
  const FileStatus status = status_of(handle.get()).value_or(FileStatus{});
  if (!S_ISSOCK(status.st_mode)) return Reply::fail(ECONNREFUSED);
  const SocketAddress pinned = address_of(own_fd_path(handle.get()));
  if (!context.sockets.has_path(status)) {
    if (is_stale(pinned)) return Reply::fail(ECONNREFUSED);
    require_granted(context, target.path);
  }
  return connect_for_caller(context, call, std::move(socket), pinned, std::move(handle));
}

Reply bind_unix(TrapContext& context, Call& call, const CallerSocket& socket, const SocketAddress& address) {
  const std::string name = name_in(address);
  if (!name.empty() && !name.starts_with('\0')) return bind_path(context, call, socket, name);
  call.claims.take(kAbstractNames, Claim::turn);
  bind_for_caller(context, call, socket, address);
  SocketAddress bound{.length = sizeof(sockaddr_un)};
  checked(::getsockname(socket.fd.get(), reinterpret_cast<sockaddr*>(&bound.storage), &bound.length));
  context.sockets.add_abstract(socket.fd.get(), socket.type, name_in(bound));
  return Reply::done();
}

}  // namespace cordon
