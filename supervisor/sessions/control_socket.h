#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/message.h"
#include "supervisor/approvals/queue.h"
#include "supervisor/sessions/registry.h"

// How the owner's other commands reach a supervisor, with base/message.h.
//   status                   -> status attached|alone, then `pending ...` for each request, then done
//   answer ID yes|no SCOPE   -> done SCOPE
//   attach [a terminal]      -> attached, and later `detached` or `ended STATUS`; meanwhile the client sends resize
//   detach                   -> done
namespace cordon {

// Sent with SIGTERM by sigqueue: do not wait for the command.
inline constexpr int kStopAtOnce = 0x636f7264;

class ControlSocket {
 public:
  ControlSocket(const SessionStore& store, const std::string& id);  // throws Error
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;
  ~ControlSocket();

  int fd() const { return listener_.get(); }
  // Empty if nobody is there, or the peer was turned away.
  Fd accept() const;

 private:
  Fd directory_;
  std::string name_;
  Fd listener_;
};

// Empty if the run has no control socket.
Fd connect_control(const SessionStore& store, const std::string& id);

// Sends a request if there is one, and waits a while for the next message. Throws Error, the supervisor's too.
Strings call_control(int control, const Strings& request, std::span<const int> fds = {});

// What the two ends of `cordon attach` tell each other once the request is made.
struct AttachNews {
  enum Kind : std::uint8_t { attached, detached, ended, resize, detach };

  Kind kind = detached;
  int exit_status = 0;  // when it has ended

  static std::optional<AttachNews> parse(const Strings& fields);
  void send(int channel) const;
};

struct LiveStatus {
  bool attached = false;
  std::vector<PendingApproval> pending;
};

void send_status(int client, const LiveStatus& status);

// These throw Error. An answer returns the scope that took effect.
LiveStatus query_status(const SessionStore& store, const std::string& id);
ApprovalScope send_answer(const SessionStore& store, const std::string& id, const std::string& request,
                          const ApprovalAnswer& answer);

}  // namespace cordon
