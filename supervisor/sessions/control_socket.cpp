#include "supervisor/sessions/control_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>

#include "base/channel.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process_table.h"
#include "child/keeper.h"

namespace cordon {
namespace {

constexpr int kReplyMs = 5000;
constexpr std::array<std::string_view, 5> kAttachWords{"attached", "detached", "ended", "resize", "detach"};
constexpr int kBacklog = 16;
constexpr std::size_t kLargestProcFile = 65536;

// Through the directory's descriptor, since the whole path may not fit.
sockaddr_un address_in(int directory, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  join_path(own_fd_path(directory), name).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

void limit_sending_time(int socket) {
  const timeval patience{.tv_sec = 1};
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

std::uint64_t seccomp_filters(pid_t pid) {
  constexpr std::string_view kKey = "Seccomp_filters:";
  const std::string status = try_read_file("/proc/" + std::to_string(pid) + "/status", kLargestProcFile).value_or("");
  for (const std::string& line : split(status, '\n')) {
    if (line.starts_with(kKey)) return parse_unsigned(trim(line.substr(kKey.size()))).value_or(0);
  }
  return 0;
}

// A supervisor connects on behalf of its sandbox, and the kernel then names the supervisor as the peer.
bool is_supervisor(pid_t pid) {
  const std::string tasks = "/proc/" + std::to_string(pid) + "/task/";
  for (const std::string& task : list_directory(tasks)) {
    for (const std::string& child :
         split(try_read_file(tasks + task + "/children", kLargestProcFile).value_or(""), ' ')) {
      const auto facts = process_facts(static_cast<pid_t>(parse_unsigned(child).value_or(0)));
      if (facts && facts->name == kKeeperName) return true;
    }
  }
  return false;
}

bool is_under_keeper(pid_t pid) {
  constexpr int kMostSteps = 4096;
  std::optional<ProcessFacts> facts = process_facts(pid);
  for (int step = 0; facts && step < kMostSteps; ++step) {
    if (facts->name == kKeeperName) return true;
    const std::optional<ProcessFacts> parent = process_facts(facts->parent);
    // The top has no parent, and under hidepid neither has the last of the user's own. An orphan has a new one.
    const std::optional<ProcessFacts> again = parent ? parent : process_facts(facts->pid);
    if (!parent && again && again->parent == facts->parent) return false;
    facts = again;
  }
  return true;
}

// No sandbox should get this far, since the state directory is hidden. One made with another HOME could.
bool is_owner_outside_sandbox(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid()) return false;
  // `cordon wrap` has no keeper, but it has a filter. The walk comes last, since it also refuses a peer that has gone.
  return seccomp_filters(peer.pid) <= seccomp_filters(::getpid()) && !is_supervisor(peer.pid) &&
         !is_under_keeper(peer.pid);
}

Strings pending_fields(const PendingApproval& pending) {
  const ApprovalRequest& request = pending.request;
  return {"pending",
          pending.id,
          std::string(approval_kind_name(request.kind)),
          request.operation.name(),
          request.target,
          request.asker.text(),
          request.reason,
          std::to_string(pending.seconds_left)};
}

PendingApproval pending_from(const Strings& fields) {
  return {fields[1],
          {parse_approval_kind(fields[2]).value_or(ApprovalKind::path),
           Operation::named(fields[3]),
           fields[4],
           {fields[5]},
           fields[6]},
          static_cast<std::int64_t>(parse_unsigned(fields[7]).value_or(0))};
}

}  // namespace

ControlSocket::ControlSocket(const SessionStore& store, const std::string& id)
    : directory_(open_path(store.live_dir(), O_PATH | O_DIRECTORY)),
      name_(SessionStore::socket_name(id)),
      listener_(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const sockaddr_un address = address_in(directory_.get(), name_);
  if (::fchmod(fd(), 0600) != 0 || ::bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(fd(), kBacklog) != 0) {
    throw_errno("state-unwritable", "make a socket in " + store.live_dir(), "set XDG_STATE_HOME to a local directory");
  }
}

ControlSocket::~ControlSocket() {
  ::unlinkat(directory_.get(), name_.c_str(), 0);
}

Fd ControlSocket::accept() const {
  Fd connection(::accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) return {};
  limit_sending_time(connection.get());
  if (is_owner_outside_sandbox(connection.get())) return connection;
  send_error(connection.get(), Error("not-the-owner", "a run obeys only its owner, from outside any sandbox",
                                     "use a shell that is not confined", 1));
  return {};
}

Fd connect_control(const SessionStore& store, const std::string& id) {
  const Fd directory = open_path(store.live_dir(), O_PATH | O_DIRECTORY);
  const sockaddr_un address = address_in(directory.get(), SessionStore::socket_name(id));
  Fd control(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  limit_sending_time(control.get());
  if (::connect(control.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return control;
}

Strings call_control(int control, const Strings& request, std::span<const int> fds) {
  if (!request.empty()) send_message(control, request, fds);
  if (!wait_readable(control, kReplyMs))
    throw Error("run-not-answering", "the run does not answer", "if it is suspended, continue it with `fg`", 1);
  return receive_reply(control);
}

std::optional<AttachNews> AttachNews::parse(const Strings& fields) {
  const auto* word = std::ranges::find(kAttachWords, fields.at(0));
  if (word == kAttachWords.end()) return std::nullopt;
  return AttachNews{static_cast<Kind>(word - kAttachWords.begin()),
                    static_cast<int>(parse_unsigned(fields.back()).value_or(kExitRefused))};
}

void AttachNews::send(int channel) const {
  Strings fields{std::string(kAttachWords.at(kind))};
  if (kind == ended) fields.push_back(std::to_string(exit_status));
  send_message(channel, fields);
}

void send_status(int client, const LiveStatus& status) {
  send_message(client, {"status", status.attached ? "attached" : "alone"});
  for (const PendingApproval& pending : status.pending) {
    if (!send_message(client, pending_fields(pending))) return;
  }
  send_message(client, {"done"});
}

LiveStatus query_status(const SessionStore& store, const std::string& id) {
  const Fd control = connect_control(store, id);
  if (!control) return {};
  LiveStatus status{.attached = call_control(control.get(), {"status"}).back() == "attached"};
  for (Strings fields; (fields = call_control(control.get(), {}))[0] == "pending" && fields.size() >= 8;)
    status.pending.push_back(pending_from(fields));
  return status;
}

ApprovalScope send_answer(const SessionStore& store, const std::string& id, const std::string& request,
                          const ApprovalAnswer& answer) {
  const Strings reply =
      call_control(connect_control(store, id).get(),
                   {"answer", request, answer.approved ? "yes" : "no", std::string(scope_name(answer.scope))});
  return parse_scope(reply.back()).value_or(ApprovalScope::once);
}

}  // namespace cordon
