// open and its relatives, and truncate.
#include "supervisor/traps/files/open.h"

#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include <csignal>

#include "base/path.h"
#include "child/preload_file.h"
#include "supervisor/traps/files/copies.h"
#include "supervisor/traps/files/git.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/files/package_links.h"
#include "supervisor/traps/grant_threads.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

// O_SYNC holds O_DSYNC, and O_TMPFILE holds O_DIRECTORY.
constexpr int kOpenFlags = O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC |
                           O_ASYNC | O_DIRECT | O_NOFOLLOW | O_NOATIME | O_CLOEXEC | O_TMPFILE;
const dev_t kControllingTerminalDevice = makedev(5, 0);
const dev_t kPtyMasterDevice = makedev(5, 2);

// The errors that the kernel gives before it looks at any right.
int error_before_rights(const OpenRequest& request, const Resolved& target) {
  if (target.name_failed && request.has(O_CREAT) && request.path.ends_with('/')) return EISDIR;
  if (target.error != 0) return target.error;
  if (request.has(O_CREAT) && request.has(O_DIRECTORY)) return EINVAL;
  if (request.has(O_CREAT) && target.has_trailing_slash() && !target.ends_in_dots()) return EISDIR;
  if (!target.status) return request.has(O_CREAT) ? 0 : ENOENT;
  if (request.has(O_CREAT | O_EXCL)) return EEXIST;
  if (!target.is(S_IFDIR) && (request.has(O_DIRECTORY) || target.has_trailing_slash())) return ENOTDIR;
  if (target.is(S_IFLNK)) return ELOOP;
  if (target.is(S_IFDIR) && !request.has(O_TMPFILE) && (request.writes() || request.has(O_CREAT))) return EISDIR;
  return 0;
}

// What the caller may open although no grant names it.
bool is_callers_own(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target) {
  if (!target.status) return false;
  if (is_anonymous(target) || is_own_terminal(context, target)) return true;
  if (request.writes() && may_write_proc_entry(context, call, target)) return true;
  const auto stream = context.standard_streams.find(file_id(*target.status));
  return stream != context.standard_streams.end() && (target.through_proc || target.is(S_IFCHR)) &&
         (!request.reads() || includes(stream->second, Access::read)) &&
         (!request.writes() || includes(stream->second, Access::write));
}

const Grant* require_writing(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target) {
  if (!target.status) return require_name(context, call, Operation::create, target);
  return require_access(context, call, request.has(O_TMPFILE) ? Operation::create : Operation::write, target,
                        Access::write);
}

bool is_writable_mode(int flags) {
  return (flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR;
}

// For a FIFO, or a file whose lease must be broken first. Its path is not claimed meanwhile.
Reply open_when_ready(Call& call, const OpenRequest& request, const Resolved& target) {
  call.require_free_descriptors(1);
  auto handle = std::make_shared<Fd>(target.open_handle());
  const int flags = (request.flags & kOpenFlags & ~(O_CREAT | O_NOFOLLOW)) | O_NOCTTY;
  return Reply::blocking([=, threads = call.grant_threads, widening = Widening::of(call)] {
    const auto reopen = [&]() -> long { return open_path(own_fd_path(handle->get()), flags).release(); };
    long fd = reopen();
    if (fd < 0 && errno == EACCES && threads != nullptr) fd = threads->repeat(widening, reopen);
    return Reply::inject(Fd(static_cast<int>(fd)), (flags & O_CLOEXEC) != 0);
  });
}

void remove_new_file(const Call& call, const Resolved& target, int file) {
  // Without a parent, the name is a whole path.
  const Fd above(target.parent
                     ? duplicate(target.parent.get())
                     : Fd(open_without_links(AT_FDCWD, std::string(parent_path(target.name)).c_str(), O_PATH)));
  const std::string name(base_name(target.name));
  const auto named = link_status_of(name, above.get());
  if (named && same_file(*named, status_of(file).value_or(FileStatus{})))
    act(call, [&] { return ::unlinkat(above.get(), name.c_str(), 0); });
}

// The kernel would hold the supervisor to its own limit, and signal it.
void require_within_size_limit(Call& call, const Resolved& target, std::uint64_t size) {
  rlimit limit{};
  if (::prlimit(call.thread(), RLIMIT_FSIZE, nullptr, &limit) != 0 || size <= limit.rlim_cur ||
      static_cast<off_t>(size) <= target.status->st_size) {
    return;
  }
  ::tgkill(call.process(), call.thread(), SIGXFSZ);
  call.let_caller_run();
  throw CallError{EFBIG};
}

Reply open_checked(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target) {
  const bool changes = request.writes() || !target.status;
  const Grant* writing = changes ? require_writing(context, call, request, target) : nullptr;
  const Grant* reading = nullptr;
  if (request.reads())
    reading =
        require_access(context, call, target.is(S_IFDIR) ? Operation::list : Operation::read, target, Access::read);
  if (std::optional<Reply> reply = open_adjusted_copy(context, call, request, target)) return std::move(*reply);

  const dev_t device = target.is(S_IFCHR) ? target.status->st_rdev : 0;
  if (device == kPtyMasterDevice) return open_pty_master(context, call, request, target);
  const bool landlock_allows =
      (!request.reads() || context.plan.landlock_reads(reading)) && (!changes || context.plan.landlock_writes(writing));
  if (landlock_allows && call.may_continue()) return Reply::proceed();
  if (device == kControllingTerminalDevice) return open_controlling_terminal(context, call, request, target);
  // After openat2's ENOSYS the caller tries openat, which the kernel can judge.
  if (!is_safe_to_open_for_caller(context, target)) return Reply::fail(request.flags_in_memory ? ENOSYS : EACCES);

  const bool changes_file = changes && (!target.status || (target.is(S_IFREG) && target.status->st_nlink > 0));
  if (changes_file) prepare_change(context, writing, target.path);
  if (changes_file) unlink_from_store(call, target);
  Reply reply = open_for_caller(context, call, request, target);
  if (changes_file && reply.value >= 0)
    note_change(context, writing, target.status ? Operation::write : Operation::create, target.path);
  return reply;
}

// An exclusive create that refuses symlinks makes the name that was checked, or nothing. So it needs no walk, unless
// it fails. O_DIRECT is left out, since it can fail after the file is made.
std::optional<Reply> create_without_walk(TrapContext& context, Call& call, const OpenRequest& request) {
  if (!request.has(O_CREAT | O_EXCL) || (request.flags & (O_DIRECTORY | O_DIRECT)) != 0 || request.resolve != 0)
    return std::nullopt;
  const auto plain = find_plain_name(context, call, request.directory, request.path);
  if (!plain || (request.reads() && !decide_file(context.files(), plain->path, Access::read).allowed()))
    return std::nullopt;
  Reply reply = open_for_caller(context, call, request, {.name = plain->path});
  if (reply.value < 0) return std::nullopt;
  note_change(context, plain->grant, Operation::create, plain->path);
  return reply;
}

// The names in a directory above the workspace. Landlock could give those only with all that lies beneath.
bool lists_ancestor(const TrapContext& context, const OpenRequest& request, const Resolved& target) {
  const std::string& workspace = context.files().listed_above;
  if (workspace.empty() || !target.is(S_IFDIR) || request.writes() || !is_within(workspace, target.path)) return false;
  const FileDecision decision = decide_file(context.files(), target.path, Access::read);
  return decision.grant == nullptr && decision.restriction == nullptr;
}

Reply open_preloaded_library(const TrapContext& context, const Call& call) {
  if (context.services.preload->stored() >= 0 && call.may_continue() && call.nested_rulesets.empty())
    return Reply::proceed();
  return Reply::inject(PreloadFile::open_copy(), true);
}

Reply open_file(TrapContext& context, Call& call, const OpenRequest& request) {
  if (context.services.preload && request.path == context.services.preload->path() && !request.writes())
    return open_preloaded_library(context, call);
  if (std::optional<Reply> reply = create_without_walk(context, call, request)) return std::move(*reply);
  const bool keeps_link = request.has(O_NOFOLLOW) || request.has(O_CREAT | O_EXCL);
  LastLink last = keeps_link ? LastLink::keep : LastLink::follow;
  if (request.has(O_CREAT)) last = keeps_link ? LastLink::always_keep : LastLink::follow_to_create;
  const Resolved target = resolve(call, context.keeper, request.directory, request.path, last, request.resolve);
  if (std::optional<Reply> reply = open_copy_of_hidden(context, call, request, target)) return std::move(*reply);
  if (request.writes() || request.has(O_CREAT)) {
    const FileAttempt attempt{
        .kind = FileAttempt::Kind::open, .target = target, .flags = request.flags, .mode = request.mode};
    if (auto reply = answer_for_git(context, call, attempt)) return std::move(*reply);
  }
  if (const int error = error_before_rights(request, target)) {
    const bool only_reads = !request.writes() && !request.has(O_CREAT);
    return only_reads && call.may_continue() ? Reply::proceed() : Reply::fail(error);
  }
  if (lists_ancestor(context, request, target)) return open_for_caller(context, call, request, target);
  if (!is_callers_own(context, call, request, target)) return open_checked(context, call, request, target);
  // Landlock knows the standard streams and ignores pipes, but not the terminals or procfs.
  const bool landlock_allows = is_anonymous(target) || context.standard_streams.contains(file_id(*target.status));
  return landlock_allows && call.may_continue() ? Reply::proceed() : open_for_caller(context, call, request, target);
}

// An O_PATH descriptor cannot be injected. One for reading serves as well where it can be had and does nothing else;
// elsewhere, callers of openat2 fall back to openat.
Reply open_for_its_path(TrapContext& context, Call& call, OpenRequest request) {
  if ((request.flags & ~(O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) != 0) return Reply::fail(EINVAL);
  request.flags &= ~O_PATH;
  const Resolved target = resolve(call, context.keeper, request.directory, request.path,
                                  request.has(O_NOFOLLOW) ? LastLink::keep : LastLink::follow, request.resolve);
  const int error = error_before_rights(request, target);
  if (error != 0 && (error != ELOOP || !target.is(S_IFLNK))) return Reply::fail(error);
  if (lists_ancestor(context, request, target)) return open_for_caller(context, call, request, target);
  try {
    Reply reply =
        target.is(S_IFREG) || target.is(S_IFDIR) ? open_checked(context, call, request, target) : Reply::fail(ENOSYS);
    return reply.value == -EACCES ? Reply::fail(ENOSYS) : std::move(reply);
  } catch (const Refusal&) {
    return Reply::fail(ENOSYS);
  }
}

// `path` is the argument that holds it, and the flags and the mode follow.
Reply open_by_registers(TrapContext& context, Call& call, int directory, int path) {
  if ((call.integer(path + 1) & O_PATH) != 0) return Reply::proceed();
  return open_file(
      context, call,
      {directory, call.string(path), call.integer(path + 1), static_cast<mode_t>(call.argument(path + 2))});
}

}  // namespace

// The kernel finds a free descriptor before it touches the file, but ADDFD can only tell afterwards. So a new file is
// removed again if that fails, and an old one is truncated only once the caller has it.
Reply open_for_caller(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target) {
  int flags = (request.flags & kOpenFlags) | O_NOCTTY;
  const bool close_on_exec = request.has(O_CLOEXEC);
  if (target.is(S_IFIFO) && !request.has(O_NONBLOCK)) return open_when_ready(call, request, target);
  const bool makes_name = !target.status;
  const bool creates = makes_name || request.has(O_TMPFILE);
  const mode_t mode = creates ? creation_mode(context, call, request.mode & 07777) : 0;
  // What was checked as a directory must not have become a file. O_DIRECTORY would show in F_GETFL.
  const std::string name = target.is(S_IFDIR) ? target.name + "/" : target.name;
  // Had the host removed the file just now, it would be made again with no mode.
  if (!creates && target.status->st_uid == ::geteuid()) flags &= ~O_CREAT;
  if (makes_name) flags |= O_EXCL;
  const bool truncates = target.is(S_IFREG) && request.has(O_TRUNC);
  const bool truncates_later = truncates && is_writable_mode(flags) && call.nested_rulesets.empty();
  if (truncates_later) flags &= ~O_TRUNC;
  if (truncates && !truncates_later) call.require_free_descriptors(1);
  // So that a lease on the file fails the open instead of holding it up.
  const bool probes = target.is(S_IFREG) && !request.has(O_NONBLOCK);
  Fd file(static_cast<int>(act(call, [&] {
    const int used = flags | (probes ? O_NONBLOCK : 0);
    if (target.object) return ::open(own_fd_path(target.object.get()).c_str(), (used & ~O_NOFOLLOW) | O_CLOEXEC, mode);
    return open_without_links(target.parent.get(), name.c_str(), used, mode);
  })));
  if (!file && errno == EWOULDBLOCK && probes) return open_when_ready(call, request, target);
  if (!file && errno == EEXIST && !request.has(O_EXCL)) throw Restart{};
  if (!file) return Reply::fail(errno);
  if (probes) ::fcntl(file.get(), F_SETFL, flags);
  if (!makes_name && !truncates_later) return Reply::inject(std::move(file), close_on_exec);
  int number = -1;
  try {
    number = call.add_fd(file.get(), close_on_exec);
  } catch (const CallError&) {
    if (makes_name) remove_new_file(call, target, file.get());
    throw;
  }
  if (truncates_later) checked(::ftruncate(file.get(), 0));
  return {.value = number, .repeatable = true};  // the caller has run since it was received
}

Reply trap_open(TrapContext& context, Call& call) {
  return open_by_registers(context, call, AT_FDCWD, 0);
}

Reply trap_openat(TrapContext& context, Call& call) {
  return open_by_registers(context, call, call.integer(0), 1);
}

Reply trap_creat(TrapContext& context, Call& call) {
  return open_file(context, call,
                   {AT_FDCWD, call.string(0), O_CREAT | O_WRONLY | O_TRUNC, static_cast<mode_t>(call.argument(1))});
}

Reply trap_openat2(TrapContext& context, Call& call) {
  constexpr std::uint64_t kKnownResolve = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS |
                                          RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_CACHED;
  constexpr int kKernelLargeFile = 0100000 | 0400000;  // x86-64's and aarch64's; glibc calls it 0
  const std::uint64_t size = call.argument(3);
  if (size < sizeof(open_how) || size > 4096) return Reply::fail(size < sizeof(open_how) ? EINVAL : E2BIG);
  const auto how = call.read<open_how>(call.argument(2));
  if (call.bytes(call.argument(2) + sizeof how, size - sizeof how).find_first_not_of('\0') != std::string::npos) {
    return Reply::fail(E2BIG);
  }
  const OpenRequest request{
      call.integer(0), call.string(1), static_cast<int>(how.flags), static_cast<mode_t>(how.mode), how.resolve, true};
  const bool takes_mode = request.has(O_CREAT) || request.has(O_TMPFILE);
  if ((how.flags & ~std::uint64_t{kOpenFlags | O_PATH | kKernelLargeFile}) != 0 ||
      (how.resolve & ~kKnownResolve) != 0 || how.mode > (takes_mode ? 07777 : 0) ||
      (~how.resolve & (RESOLVE_BENEATH | RESOLVE_IN_ROOT)) == 0) {
    return Reply::fail(EINVAL);
  }
  if ((how.resolve & RESOLVE_CACHED) != 0 && (takes_mode || request.has(O_TRUNC))) return Reply::fail(EAGAIN);
  return request.has(O_PATH) ? open_for_its_path(context, call, request) : open_file(context, call, request);
}

Reply trap_truncate(TrapContext& context, Call& call) {
  const Resolved target = context.resolve(call, AT_FDCWD, 0, LastLink::follow);
  if (const int error = error_before_rights({.flags = O_WRONLY}, target)) return Reply::fail(error);
  const bool named = !is_anonymous(target);
  const Grant* grant = named ? require_access(context, call, Operation::truncate, target, Access::write) : nullptr;
  if (target.is(S_IFREG)) require_within_size_limit(call, target, call.argument(1));
  if (named) prepare_change(context, grant, target.path);
  unlink_from_store(call, target);
  const Fd handle = target.open_handle();
  call.claims.release();  // it may wait for a lease
  checked(
      act(call, [&] { return ::truncate(own_fd_path(handle.get()).c_str(), static_cast<off_t>(call.argument(1))); }));
  if (named) note_change(context, grant, Operation::truncate, target.path);
  return {.repeatable = true};
}

}  // namespace cordon
