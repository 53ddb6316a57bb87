#include "proxy/http_client.h"

#include <list>

#include "proxy/upstream/upstream.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kMostOpenRequests = 64;

class Sender final : public HttpClient {
 public:
  Sender(NetworkPolicy policy, const HostEnv& host, const ClientIdentity& identity)
      : policy_(std::move(policy)), trust_(user_certificates(host)) {
    if (!identity.certificate_file.empty()) trust_.identify_with(identity.certificate_file, identity.key_file);
    loop_.start();
  }
  ~Sender() override { loop_.stop(); }

  void send(const HttpRequest& request, const std::function<void(HttpReply)>& done) override {
    loop_.mailbox()([this, request, done] {
      std::erase_if(tasks_, [](const Task<>& task) { return task.done(); });
      if (tasks_.size() == kMostOpenRequests) return done({.failure = "too many requests are open"});
      tasks_.push_back(deliver(request, done));
      tasks_.back().start();
    });
  }

 private:
  Task<HttpReply> exchange(const HttpRequest& request) {
    const UpstreamRequest route{
        .policy = &policy_, .server = request.url.server, .trust = request.url.tls ? &trust_ : nullptr};
    co_return co_await upstreams_.ask(route, request);
  }

  Task<> deliver(HttpRequest request, std::function<void(HttpReply)> done) {
    HttpReply reply{.failure = "it did not answer in time"};
    try {
      auto attempt = loop_.within(request.deadline - SteadyClock::now(), exchange(request));
      const std::optional<HttpReply> answered = co_await attempt;
      if (answered) reply = *answered;
    } catch (const std::exception& error) {
      reply.failure = error.what();
    }
    done(reply);
  }

  Loop loop_;
  ProxyLimits limits_;
  NetworkPolicy policy_;
  TrustStore trust_;
  Upstreams upstreams_{loop_, limits_};
  std::list<Task<>> tasks_;
};

}  // namespace
}  // namespace cordon::proxy

std::unique_ptr<cordon::HttpClient> cordon::HttpClient::start(const NetworkPolicy& policy, const HostEnv& host,
                                                              const ClientIdentity& identity) {
  return std::make_unique<proxy::Sender>(policy, host, identity);
}
