#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "base/message.h"
#include "broker/broker.h"
#include "policy/rules/policy.h"

namespace cordon {

// Serves each requester on an unconfined thread of its own, by the kind of its first message.
class RequestServer {
 public:
  using Handler = std::function<void(const Requester&, int channel, Message)>;

  static constexpr std::size_t kMostRequests = 1024;
  static constexpr int kGreetingMilliseconds = 30000;

  // Construct it on a thread that is not confined.
  explicit RequestServer(std::map<std::string, Handler> handlers);
  RequestServer(const RequestServer&) = delete;
  RequestServer& operator=(const RequestServer&) = delete;
  // Hangs up on every requester, and waits for the handlers to return.
  ~RequestServer();

  // From any thread. Never blocks.
  void admit(Fd channel, const Requester& requester);

 private:
  struct Connection {
    Fd channel;
    Requester requester;
    std::thread thread;
    bool done = false;
  };

  void start_workers();
  void serve(Connection& connection);

  std::map<std::string, Handler> handlers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Connection> connections_;
  bool closing_ = false;
  std::thread acceptor_;
};

}  // namespace cordon
