#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>

#include "policy/rules/policy.h"
#include "supervisor/sessions/control_options.h"
#include "supervisor/sessions/control_socket.h"
#include "supervisor/terminal/console.h"

namespace cordon {

// Connects a run with people: its entry for `cordon ps`, the control socket, the terminal and the approvals.
// Used on the main thread.
class SessionControl {
 public:
  // Throws Error.
  SessionControl(const Policy& policy, const HostEnv& host, ControlOptions options, const std::string& run_id,
                 const std::string& cgroup, EventSink& events);

  // Empty if there is nobody to ask.
  Approver approver() { return queue_ ? queue_->approver() : Approver(); }
  ApprovalQueue* approvals() { return queue_ ? &*queue_ : nullptr; }
  // Null if the command uses the terminal directly.
  Console* console() { return console_ ? &*console_ : nullptr; }

  void add_to(Poller& poller);
  // Denies whatever waits, and returns what the user should be warned of.
  Strings stop_asking();
  void finish(int exit_status, const Strings& limits_reached, const std::string& last_words);

  // What the owner's requests do. They throw Error.
  LiveStatus status() const;
  ApprovalScope answer(const std::string& id, const ApprovalAnswer& given);  // returns the scope that took effect
  void attach(Fd& client, Fd terminal);
  void detach();

  // Reads a request from a client of the control socket, and answers it.
  std::function<void(Fd& client)> on_request;

 private:
  void start_approvals(const Policy& policy, const HostEnv& host, const std::string& run_id, EventSink& events);
  void update_prompt();
  void serve_client(Fd& client) const;
  void require_detached() const;
  void read_attached_client();
  void release_attached_client(const AttachNews& news);

  const ControlOptions options_;
  SessionStore store_;
  std::optional<SessionEntry> entry_;
  std::optional<OutputLog> log_;
  std::optional<ControlSocket> socket_;
  std::optional<Console> console_;
  std::optional<ApprovalQueue> queue_;
  std::list<Fd> clients_;
  Fd attached_client_;  // the `cordon attach` whose terminal the console has
  bool terminal_is_safe_ = false;
  std::string prompted_;
  std::set<std::string> announced_;
};

}  // namespace cordon
