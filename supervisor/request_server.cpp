#include "supervisor/request_server.h"

#include <sys/socket.h>

#include "base/error.h"

namespace cordon {

RequestServer::RequestServer(std::map<std::string, Handler> handlers)
    : handlers_(std::move(handlers)), acceptor_(&RequestServer::start_workers, this) {}

RequestServer::~RequestServer() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    for (const Connection& connection : connections_) ::shutdown(connection.channel.get(), SHUT_RDWR);
  }
  wake_.notify_all();
  acceptor_.join();
}

void RequestServer::admit(Fd channel, const Requester& requester) {
  const std::lock_guard lock(mutex_);
  if (closing_ || connections_.size() >= kMostRequests) return;
  connections_.push_back({std::move(channel), requester});
  wake_.notify_all();
}

// Threads inherit confinement, so they are started here and not by the trap thread that admits.
void RequestServer::start_workers() {
  std::unique_lock lock(mutex_);
  while (true) {
    connections_.remove_if([this](Connection& connection) {
      try {
        if (!connection.thread.joinable())
          connection.thread = std::thread(&RequestServer::serve, this, std::ref(connection));
      } catch (const std::system_error&) {
        return true;
      }
      if (connection.done) connection.thread.join();
      return connection.done;
    });
    if (closing_ && connections_.empty()) return;
    wake_.wait(lock);
  }
}

void RequestServer::serve(Connection& connection) {
  const int channel = connection.channel.get();
  // A requester that does not read must not hold its handler for ever.
  const timeval patience{.tv_sec = kGreetingMilliseconds / 1000};
  ::setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  try {
    std::optional<Message> message = receive_message(channel, kGreetingMilliseconds);
    const auto handler = message ? handlers_.find(message->fields[0]) : handlers_.end();
    if (handler == handlers_.end())
      throw Error("bad-request", "the request is malformed or too large", "", kExitDenied);
    handler->second(connection.requester, channel, std::move(*message));
  } catch (const Error& error) {
    send_error(channel, error);
  } catch (const std::exception& error) {
    send_error(channel, {"internal-error", error.what(), "", kExitDenied});
  }
  const std::lock_guard lock(mutex_);
  connection.done = true;
  wake_.notify_all();
}

}  // namespace cordon
