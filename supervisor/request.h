#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/message.h"
#include "supervisor/service.h"

namespace cordon {

// A sandbox has the request channel, and the run's owner the control socket.
enum class Party : std::uint8_t { sandbox, owner };

// What a handler gets besides the values that its parser bound. An Error that it throws is sent as the reply.
struct Request {
  Session& session;
  Requester requester;  // empty for the owner
  Fd& channel;          // only a handler of the owner's may take it
  std::vector<Fd> fds;

  void reply(const Strings& fields) const { send_message(channel.get(), fields); }
};

using RequestHandler = std::function<void(Request&)>;

struct ParsedRequest {
  RequestHandler handler;
  bool confined = false;  // the handler needs no more rights than the parser had
  std::vector<Fd> fds;
};

// Reads one request, by the table in services/requests.cpp. Throws Error unless it is whole and `party` may make it.
ParsedRequest receive_request(Party party, int channel);

// On the main thread. Throws Error.
void serve_owner(Session& session, Fd& channel);

}  // namespace cordon
