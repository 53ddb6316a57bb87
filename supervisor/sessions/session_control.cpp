#include "supervisor/sessions/session_control.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/approval_backends.h"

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

SessionControl::SessionControl(const Policy& policy, const HostEnv& host, ControlOptions options,
                               const std::string& run_id, const std::string& cgroup, EventSink& events)
    : options_(std::move(options)), store_(host.state_dir()) {
  if (policy.tier == Tier::sandbox) start_approvals(policy, host, run_id, events);
  const bool takes_requests = options_.detached || queue_;
  try {
    entry_.emplace(store_, SessionInfo{.id = run_id,
                                       .name = options_.name,
                                       .argv = policy.argv,
                                       .workspace = policy.workspace,
                                       .profile = policy.profile,
                                       .mode = std::string(mode_name(policy.mode)),
                                       .detached = options_.detached,
                                       .cgroup = cgroup});
    if (takes_requests || (policy.tier == Tier::sandbox && policy.confined())) socket_.emplace(store_, run_id);
  } catch (const Error&) {
    // A state directory that cannot be written must not stop a run that needs nothing there.
    if (takes_requests || !options_.name.empty()) throw;
  }
  if (!options_.detached) return;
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
  // Unless the user has asked for approvals in some way, a script must not be left waiting for one.
  const bool expected = terminal || options_.detached || settings.capability_elevation || !settings.backends.empty() ||
                        !settings.defaults.backend.empty();
  const auto on_settled = [this](const std::string& id, const ApprovalAnswer& answer) {
    announced_.erase(id);
    if (console_ && options_.words && id == prompted_) console_->close_prompt(options_.words->outcome(answer));
  };
  queue_.emplace(policy, host, events, QueueOptions{run_id, options_.workspace, expected, on_settled});
  terminal_is_safe_ = terminal && !is_within_reach(policy, terminal.get());
  if (terminal_is_safe_) console_.emplace(std::move(terminal));
}

void SessionControl::add_to(Poller& poller) {
  if (console_) console_->take_foreground();
  if (queue_) {
    // After a hang-up, a waiting call would keep the command from handling its SIGHUP.
    if (console_ && !options_.detached && !console_->has_terminal()) queue_->expect_nobody();
    queue_->add_to(poller);
    update_prompt();
  }
  if (console_) console_->add_to(poller);
  if (!socket_) return;
  if (attached_client_ && console_ && !console_->has_terminal()) release_attached_client({AttachNews::detached});
  if (attached_client_) poller.on_readable(attached_client_.get(), [this] { read_attached_client(); });
  std::erase_if(clients_, [](const Fd& client) { return !client; });
  if (clients_.size() > kMostClients) clients_.pop_front();
  for (Fd& client : clients_) poller.on_readable(client.get(), [this, &client] { serve_client(client); });
  poller.on_readable(socket_->fd(), [this, &control = *socket_] { clients_.push_back(control.accept()); });
}

void SessionControl::update_prompt() {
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

void SessionControl::serve_client(Fd& client) const {
  try {
    on_request(client);
  } catch (const Error& error) {
    send_error(client.get(), error);
  }
  client.reset();
}

LiveStatus SessionControl::status() const {
  return {static_cast<bool>(attached_client_), queue_ ? queue_->pending() : std::vector<PendingApproval>{}};
}

ApprovalScope SessionControl::answer(const std::string& id, const ApprovalAnswer& given) {
  if (const auto scope = queue_ ? queue_->answer(id, given) : std::nullopt) return *scope;
  throw Error("no-such-request", "that request no longer waits", "see `cordon approve --list`", 1);
}

void SessionControl::require_detached() const {
  if (!options_.detached) throw Error("bad-request", "that run has a terminal of its own", "", 1);
}

void SessionControl::detach() {
  require_detached();
  release_attached_client({AttachNews::detached});
}

void SessionControl::attach(Fd& client, Fd terminal) {
  require_detached();
  release_attached_client({AttachNews::detached});
  attached_client_ = std::move(client);
  AttachNews{AttachNews::attached}.send(attached_client_.get());
  if (console_) console_->attach(std::move(terminal));
}

void SessionControl::read_attached_client() {
  if (!attached_client_ || !wait_readable(attached_client_.get(), 0)) return;
  const std::optional<Message> message = receive_message(attached_client_.get(), kRequestMs);
  const std::optional<AttachNews> news = message ? AttachNews::parse(message->fields) : std::nullopt;
  if (!news || news->kind != AttachNews::resize) return release_attached_client({AttachNews::detached});
  if (console_) console_->follow_size();
}

void SessionControl::release_attached_client(const AttachNews& news) {
  if (!attached_client_) return;
  if (console_) console_->detach();
  news.send(attached_client_.get());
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
  release_attached_client({AttachNews::ended, exit_status});
}

}  // namespace cordon
