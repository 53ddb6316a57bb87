#include "proxy/proxy.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

#include "policy/rules/sockets.h"
#include "proxy/dns/dns.h"
#include "proxy/server/serve.h"

namespace cordon::proxy {
namespace {

constexpr auto kLongestSweepInterval = std::chrono::milliseconds(5000);
constexpr auto kQuietWhenCrowded = std::chrono::milliseconds(500);
constexpr std::string_view kFullReply =
    "HTTP/1.1 503 cordon's proxy has too many connections\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

// A connection takes two descriptors. The last third is left to the supervisor, whose trapped calls need them too.
ProxyOptions fit_to_descriptors(ProxyOptions options) {
  rlimit descriptors{};
  if (::getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
    options.limits.connections = std::min<std::size_t>(options.limits.connections, descriptors.rlim_cur / 3);
  }
  return options;
}

Task<> serve_announced(Connection& connection, const Announcement& announcement) {
  connection.can_answer = false;
  connection.belongs_to(announcement.client);
  co_await serve_diverted(connection, announcement.destination);
}

// Accepts connections and owns them. Dropping one from `served_` cancels whatever it was doing.
class Server final : public Proxy {
 public:
  explicit Server(ProxyOptions options)
      : services_(fit_to_descriptors(std::move(options))),
        front_(services_.loop, {services_.options.listen, services_.options.port}),
        diverted_(services_.loop, {IpAddress::v4(INADDR_LOOPBACK), 0}),
        post_(services_.loop.mailbox()) {
    services_.port = front_.port();
    post_([this] {
      accepting_.start();
      accepting_diverted_.start();
      sweeping_.start();
    });
    services_.loop.start();
  }
  ~Server() override { services_.loop.stop(); }

  std::uint16_t port() const override { return front_.port(); }
  std::unique_ptr<ProxyClient> add_client(const std::string& name, const NetworkPolicy& policy) override;
  std::optional<std::string> view_login(const std::string& store) override {
    return clients().login_with_store(store)->view();
  }
  bool save_login(const std::string& store, std::string_view written) override {
    return clients().login_with_store(store)->save(written);
  }

  Clients& clients() { return services_.clients; }
  std::uint16_t diverted_port() const { return diverted_.port(); }

  void revoke(const ClientPointer& client) {
    clients().revoke(client);
    post_([this] {
      close_if([](const Connection& connection) { return connection.client() && connection.client()->revoked; });
    });
  }

  void close_unlisted() {
    post_([this] {
      close_if([](const Connection& connection) {
        return connection.listed_server && !host_verdict(connection.policy(), *connection.listed_server).allowed;
      });
    });
  }

 private:
  struct Served {
    Served(Services& services, Fd fd) : connection(services, std::move(fd)) {}

    Connection connection;
    std::optional<Announcement> announcement;
    std::optional<Task<>> task;
  };

  void close_if(const std::function<bool(const Connection&)>& condition) {
    std::erase_if(served_, [&](const auto& entry) { return condition(entry.second.connection); });
  }

  // A tunnel whose client has left looks like one that is half closed, and lasts as long as its upstream hangs.
  void close_abandoned() {
    const auto now = Clock::now();
    if (served_.size() < services_.options.limits.connections / 2 || now - abandoned_closed_ < kQuietWhenCrowded / 4)
      return;
    abandoned_closed_ = now;
    close_if([&](const Connection& connection) {
      return now - connection.stream.last_traffic() > kQuietWhenCrowded && connection.stream.peer_has_closed();
    });
  }

  // When full, the oldest connection without a token or beyond its client's share gives way, so nobody is locked out.
  bool make_room() {
    if (served_.size() < services_.options.limits.connections) return true;
    const auto weakest =
        std::ranges::find_if(served_, [](const auto& entry) { return !entry.second.connection.is_within_share(); });
    if (weakest == served_.end()) return false;
    served_.erase(weakest);
    return true;
  }

  Task<> serve(std::uint64_t id, Served& served) {
    Connection& connection = served.connection;
    Task<> whole = run_to_end(connection, served.announcement ? serve_announced(connection, *served.announcement)
                                                              : serve_proxy_port(connection));
    co_await whole;
    post_([this, id] { served_.erase(id); });
  }

  void admit(Accepted accepted, bool diverted) {
    std::optional<Announcement> announcement;
    if (diverted) {
      if (accepted.peer.address != IpAddress::v4(INADDR_LOOPBACK)) return;
      announcement = clients().take_announcement(accepted.peer.port);
      if (!announcement) return;
    }
    close_abandoned();
    if (!make_room()) {
      if (!diverted) ::send(accepted.fd.get(), kFullReply.data(), kFullReply.size(), MSG_NOSIGNAL);
      return;
    }
    const std::uint64_t id = ++last_id_;
    Served& served = served_.try_emplace(id, services_, std::move(accepted.fd)).first->second;
    served.announcement = std::move(announcement);
    served.task.emplace(serve(id, served)).start();
  }

  Task<> accept(Listener& listener, bool diverted) {
    for (;;) {
      Accepted accepted = co_await listener.accept();
      try {
        admit(std::move(accepted), diverted);
      } catch (const std::exception&) {
        // Out of memory or of epoll watches: this connection is closed, and the next may fare better.
      }
      co_await services_.loop.yield();
    }
  }

  Task<> sweep() {
    const auto idle_time = services_.options.limits.idle_time;
    for (;;) {
      co_await services_.loop.sleep(std::min(kLongestSweepInterval, idle_time));
      const auto oldest = Clock::now() - idle_time;
      close_if([&](const Connection& connection) { return connection.stream.last_traffic() < oldest; });
      services_.upstreams.close_stale();
    }
  }

  Services services_;
  Listener front_;
  Listener diverted_;
  Mailbox post_;
  std::map<std::uint64_t, Served> served_;  // oldest first
  std::uint64_t last_id_ = 0;
  Clock::time_point abandoned_closed_;
  Task<> accepting_ = accept(front_, false);
  Task<> accepting_diverted_ = accept(diverted_, true);
  Task<> sweeping_ = sweep();
};

class Membership final : public ProxyClient {
 public:
  Membership(Server& server, ClientPointer client) : server_(server), client_(std::move(client)) {}
  ~Membership() override { server_.revoke(client_); }

  Environment environment() const override { return server_.clients().environment(*client_, server_.port()); }

  bool diverts(const IpEndpoint& destination) const override {
    if (client_->policy().mode != NetworkMode::proxied) return false;
    return destination.port == kDnsPort || !client_->servers_behind(destination).empty();
  }

  std::uint16_t expect(std::uint16_t source_port, const IpEndpoint& destination) override {
    server_.clients().announce(source_port, {client_, destination, Clock::now()});
    return server_.diverted_port();
  }

  void replace_policy(const NetworkPolicy& policy) override {
    server_.clients().replace_policy(*client_, policy);
    server_.close_unlisted();
  }

 private:
  Server& server_;
  ClientPointer client_;
};

std::unique_ptr<ProxyClient> Server::add_client(const std::string& name, const NetworkPolicy& policy) {
  return std::make_unique<Membership>(*this, clients().add(name, policy));
}

}  // namespace
}  // namespace cordon::proxy

std::unique_ptr<cordon::Proxy> cordon::Proxy::start(ProxyOptions options) {
  return std::make_unique<proxy::Server>(std::move(options));
}
