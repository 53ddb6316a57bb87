#include "proxy/http_client.h"

#include <list>

#include "base/base64.h"
#include "proxy/upstream/upstream.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kMostOpenRequests = 64;

std::string request_text(const HttpRequest& request) {
  const Url& url = request.url;
  Head head{.method = request.method, .target = url.target};
  head.set("Host", url.authority());
  head.set("User-Agent", "cordon/" CORDON_VERSION);
  for (const auto& [name, value] : request.fields) head.set(name, value);
  head.set("Content-Length", std::to_string(request.body.size()));
  head.set("Connection", "close");
  if (!url.userinfo.empty()) head.set("Authorization", "Basic " + to_base64(percent_decode(url.userinfo).value_or("")));
  return head.serialise() + request.body;
}

Task<HttpReply> read_reply(Stream& stream, std::size_t largest) {
  HttpReader reader(HttpReader::Kind::response, largest);
  const bool answered = co_await read_head(stream, reader);
  if (!answered) throw std::runtime_error("it closed the connection");
  HttpReply reply{reader.head().status, reader.take_body(stream.inbox)};
  while (!reader.done() && reply.body.size() <= largest) {
    const bool more = co_await stream.fill();
    if (!more && !reader.take_end()) throw std::runtime_error("its reply was cut short");
    if (!more) break;
    reply.body += reader.take_body(stream.inbox);
  }
  if (reply.body.size() > largest) throw std::runtime_error("its reply is too large");
  co_return reply;
}

class Sender final : public HttpClient {
 public:
  Sender(NetworkPolicy policy, const HostEnv& host) : policy_(std::move(policy)), trust_(user_certificates(host)) {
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
    const Upstream upstream = co_await upstreams_.connect(route);
    const std::string text = request_text(request);
    co_await upstream.stream->write(text);
    co_return co_await read_reply(*upstream.stream, request.largest_reply);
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

std::unique_ptr<cordon::HttpClient> cordon::HttpClient::start(const NetworkPolicy& policy, const HostEnv& host) {
  return std::make_unique<proxy::Sender>(policy, host);
}
