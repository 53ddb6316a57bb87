#include <sys/socket.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "base/confine.h"
#include "supervisor/request.h"

namespace cordon {
namespace {

constexpr std::size_t kMostRequests = 1024;
constexpr timeval kLongestSend{.tv_sec = 30};  // a requester that does not read must not hold its handler for ever

// Serves the sandboxes' request channels, each on a thread of its own.
class RequestServer : public Service {
 public:
  explicit RequestServer(Session& session) : session_(session), acceptor_(&RequestServer::start_workers, this) {}

  void equip(const Requester& sandbox, SandboxServices& services) override {
    // Called on a trap thread, so it never blocks.
    services.on_request = [this, sandbox](Fd channel, pid_t pid) {
      const std::lock_guard lock(mutex_);
      if (closing_ || connections_.size() >= kMostRequests) return;
      connections_.push_back({std::move(channel), {sandbox.policy, pid, sandbox.depth}});
      wake_.notify_all();
    };
  }

  // Hangs up on every requester, and waits for the handlers to return.
  void stop() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
      for (const Connection& connection : connections_) ::shutdown(connection.channel.get(), SHUT_RDWR);
    }
    wake_.notify_all();
    if (acceptor_.joinable()) acceptor_.join();
  }

 private:
  struct Connection {
    Fd channel;
    Requester requester;
    std::thread thread;
    bool done = false;
  };

  // Threads inherit confinement, so they are started here and not by the trap thread.
  void start_workers() {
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

  void serve(Connection& connection) {
    const int channel = connection.channel.get();
    ::setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &kLongestSend, sizeof kLongestSend);
    try {
      Request request{session_, connection.requester, connection.channel};
      ParsedRequest parsed;
      run_confined([&] {
        parsed = receive_request(Party::sandbox, channel);
        request.fds = std::move(parsed.fds);
        if (parsed.confined) parsed.handler(request);
      });
      if (!parsed.confined) parsed.handler(request);
    } catch (const Error& error) {
      send_error(channel, error);
    } catch (const std::exception& error) {
      send_error(channel, {"internal-error", error.what(), "", kExitDenied});
    }
    const std::lock_guard lock(mutex_);
    connection.done = true;
    wake_.notify_all();
  }

  Session& session_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Connection> connections_;
  bool closing_ = false;
  std::thread acceptor_;
};

}  // namespace

std::unique_ptr<Service> start_request_server(Session& session) {
  return std::make_unique<RequestServer>(session);
}

}  // namespace cordon
