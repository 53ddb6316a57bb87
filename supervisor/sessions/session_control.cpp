#include "supervisor/sessions/session_control.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/path.h"
#include "supervisor/approvals/backends.h"

namespace cordon {
namespace {

constexpr std::size_t kMostClients = 32;
constexpr int kRequestMs = 200;

// A command that can open the real terminal could take an answer, or paint over the question.
bool is_within_reach(const Policy& policy, int terminal) {
  const std::string device = read_link(own_fd_path(terminal)).value_or("");
  const auto reaches = [&](const std::string& path) {
    return policy.may_write(path) || decide_file(policy.files, path, Access::read).allowed();
  };
  // /dev/tty is always granted, but leads the command to its own terminal.
  return reaches("/dev/pts") || (device.starts_with('/') && device != "/dev/tty" && reaches(device));
}

}  // namespace

SessionControl::SessionControl(const Policy& policy, const HostEnv& host, const ControlOptions& options,
                               const std::string& run_id, const std::string& cgroup, EventSink& events)
    : options_(options), store_(host.state_dir()) {
  if (policy.tier == Tier::sandbox) start_approvals(policy, host, run_id, events);
  const bool takes_calls = options.detached || queue_;
  try {
    entry_.emplace(store_, SessionInfo{.id = run_id,
                                       .name = options.name,
                                       .argv = policy.argv,
                                       .workspace = policy.workspace,
                                       .profile = policy.profile,
                                       .mode = std::string(mode_name(policy.mode)),
                                       .detached = options.detached,
                                       .cgroup = cgroup});
  } catch (const Error&) {
    // A state directory that cannot be written must not stop a run that needs nothing there.
    if (takes_calls || !options.name.empty()) throw;
  }
  if (takes_calls) socket_.emplace(store_, run_id);
  if (!options.detached) return;
  OutputLog& log = log_.emplace(store_, run_id);
  console_.emplace(terminal_size(open_user_terminal().get()), [&log](std::string_view bytes) { log.append(bytes); });
  terminal_is_safe_ = !is_within_reach(policy, -1);
}

void SessionControl::start_approvals(const Policy& policy, const HostEnv& host, const std::string& run_id,
                                     EventSink& events) {
  const ApprovalRules& settings = policy.approvals;
  if (settings.routes.empty()) return;
  const bool asks_person = check_backends(settings);
  Fd terminal = asks_person && options_.words && !options_.detached ? open_user_terminal() : Fd();
  const std::string workspace = options_.workspace.empty() ? policy.workspace : options_.workspace;
  // Unless the user has asked for approvals in some way, a script must not be left waiting for one.
  const bool expected = terminal || options_.detached || settings.capability_elevation || !settings.backends.empty() ||
                        !settings.defaults.backend.empty();
  const auto on_settled = [this](const std::string& id, const ApprovalAnswer& answer) {
    announced_.erase(id);
    if (console_ && options_.words && id == prompted_) console_->close_prompt(options_.words->outcome(answer));
  };
  queue_.emplace(policy, host, events, QueueOptions{run_id, workspace, expected, on_settled});
  terminal_is_safe_ = terminal && !is_within_reach(policy, terminal.get());
  if (terminal_is_safe_) console_.emplace(std::move(terminal));
}

void SessionControl::tend(Poller& poller) {
  if (console_) console_->take_foreground();
  if (queue_) {
    // After a hang-up, a waiting call would keep the command from handling its SIGHUP.
    if (console_ && !options_.detached && !console_->has_terminal()) queue_->expect_nobody();
    queue_->tend(poller);
    tend_prompt();
  }
  if (console_) console_->tend(poller);
  if (!socket_) return;
  if (attached_client_ && console_ && !console_->has_terminal()) release_attached_client({"detached"});
  if (attached_client_) poller.on_readable(attached_client_.get(), [this] { hear_attached_client(); });
  std::erase_if(clients_, [](const Fd& client) { return !client; });
  if (clients_.size() > kMostClients) clients_.pop_front();
  for (Fd& client : clients_) poller.on_readable(client.get(), [this, &client] { hear_client(client); });
  poller.on_readable(socket_->fd(), [this, &control = *socket_] { clients_.push_back(control.accept()); });
}

void SessionControl::tend_prompt() {
  if (!queue_ || !options_.words) return;
  const std::vector<PendingApproval> pending = queue_->pending();
  if (pending.empty()) return;
  if (terminal_is_safe_ && console_ && console_->can_prompt()) {
    prompted_ = pending.front().id;
    const auto on_line = [&queue = *queue_, id = prompted_](const std::string& line) {
      if (const auto answer = parse_typed_answer(line)) queue.answer(id, *answer);
    };
    console_->open_prompt({options_.words->question(pending.front()), options_.words->invitation, on_line});
  }
  if (options_.detached || (console_ && console_->is_prompting())) return;
  for (const PendingApproval& request : pending) {
    if (announced_.insert(request.id).second) options_.words->announce(request);
  }
}

void SessionControl::hear_client(Fd& client) {
  std::optional<Message> request = receive_message(client.get(), kRequestMs);
  try {
    if (request) obey(client, *request);
  } catch (const Error& error) {
    send_error(client.get(), error);
  }
  client.reset();
}

void SessionControl::obey(Fd& client, Message& request) {
  const Strings& fields = request.fields;
  if (fields[0] == "status") {
    send_message(client.get(), {"status", attached_client_ ? "attached" : "alone"});
    for (const PendingApproval& pending : queue_ ? queue_->pending() : std::vector<PendingApproval>{}) {
      if (!send_message(client.get(), pending_fields(pending))) return;
    }
  } else if (fields[0] == "answer" && fields.size() == 4) {
    const ApprovalAnswer answer{fields[2] == "yes", parse_scope(fields[3]).value_or(ApprovalScope::once),
                                "cordon-approve"};
    const std::optional<ApprovalScope> scope = queue_ ? queue_->answer(fields[1], answer) : std::nullopt;
    if (!scope) throw Error("no-such-request", "that request no longer waits", "see `cordon approve --list`", 1);
    send_message(client.get(), {"done", std::string(scope_name(*scope))});
    return;
  } else if (fields[0] == "attach" && options_.detached && request.fds.size() == 1) {
    return attach(client, std::move(request.fds[0]));
  } else if (fields[0] == "detach" && options_.detached) {
    release_attached_client({"detached"});
  } else {
    throw Error("bad-request", "the run does not know that request", "use the cordon that started it", 1);
  }
  send_message(client.get(), {"done"});
}

void SessionControl::attach(Fd& client, Fd terminal) {
  release_attached_client({"detached"});
  attached_client_ = std::move(client);
  send_message(attached_client_.get(), {"attached"});
  if (console_) console_->attach(std::move(terminal));
}

void SessionControl::hear_attached_client() {
  if (!attached_client_ || !wait_readable(attached_client_.get(), 0)) return;
  const std::optional<Message> message = receive_message(attached_client_.get(), kRequestMs);
  if (!message || message->fields[0] != "resize") return release_attached_client({"detached"});
  if (console_) console_->follow_size();
}

void SessionControl::release_attached_client(const Strings& message) {
  if (!attached_client_) return;
  if (console_) console_->detach();
  send_message(attached_client_.get(), message);
  attached_client_.reset();
}

Strings SessionControl::stop_asking() {
  if (!queue_) return {};
  queue_->close();
  return queue_->warnings();
}

void SessionControl::finish(int exit_status, const Strings& limits_reached, const std::string& last_words) {
  if (console_) console_->finish(last_words);
  socket_.reset();
  if (entry_ && options_.detached) entry_->keep(exit_status, limits_reached);
  release_attached_client({"ended", std::to_string(exit_status)});
}

}  // namespace cordon
