#include "supervisor/approvals/webhook.h"

#include <list>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "policy/build/network_rules.h"
#include "proxy/clients.h"
#include "proxy/upstream.h"
#include "supervisor/approvals/answers.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestReply = std::size_t{64} << 10;
constexpr std::size_t kMostOpenRequests = 64;

std::string request_text(const Url& url, const std::string& body) {
  proxy::Head head{.method = "POST", .target = url.target};
  head.set("Host", url.authority());
  head.set("User-Agent", "cordon/" CORDON_VERSION);
  head.set("Content-Type", "application/json");
  head.set("Content-Length", std::to_string(body.size()));
  head.set("Connection", "close");
  if (!url.userinfo.empty()) head.set("Authorization", "Basic " + to_base64(percent_decode(url.userinfo).value_or("")));
  return head.serialise() + body;
}

proxy::Task<WebhookReply> read_reply(proxy::Stream& stream) {
  proxy::HttpReader reader(proxy::HttpReader::Kind::response, kLargestReply);
  const bool answered = co_await proxy::read_head(stream, reader);
  if (!answered) throw std::runtime_error("it closed the connection");
  std::string body = reader.take_body(stream.inbox);
  while (!reader.done() && body.size() <= kLargestReply) {
    const bool more = co_await stream.fill();
    if (!more && !reader.take_end()) throw std::runtime_error("its reply was cut short");
    if (!more) break;
    body += reader.take_body(stream.inbox);
  }
  if (body.size() > kLargestReply) throw std::runtime_error("its reply is too large");
  co_return read_webhook_reply(reader.head().status, body);
}

}  // namespace

std::string webhook_request_body(const ApprovalRequest& request, const std::string& run_id,
                                 const std::string& workspace) {
  return nlohmann::ordered_json{{"version", 1},
                                {"session_id", run_id},
                                {"workspace", bytes_to_json(workspace)},
                                {"kind", approval_kind_name(request.kind)},
                                {"operation", bytes_to_json(request.operation.name())},
                                {"target", bytes_to_json(request.target)},
                                {"asker", bytes_to_json(request.asker)},
                                {"reason", bytes_to_json(request.reason)}}
      .dump();
}

WebhookReply read_webhook_reply(int status, const std::string& body) {
  if (status / 100 != 2) return {.failure = "it answered with status " + std::to_string(status)};
  const std::string decision = text_member(parse_object(body), "decision");
  if (decision == "allow" || decision == "approve" || decision == "approved" || decision == "granted") return {true};
  if (decision == "deny" || decision == "denied") return {false};
  return {.failure = R"(its reply has no "decision" of "allow" or "deny")"};
}

class Webhooks::Sender {
 public:
  struct Job {
    Url url;
    std::string body;
    Moment deadline;
    std::function<void(WebhookReply)> done;
  };

  Sender(const UpstreamChoice& upstream, const HostEnv& host) : trust_(proxy::user_certificates(host)) {
    client_.policy.upstream = upstream;
    resolve_parent_proxies(host, client_.policy);
    // The user chose the address, so it may be on loopback.
    client_.policy.open_ports.push_back({1, 65535, Origin::own("a webhook")});
    loop_.start();
  }
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender() { loop_.stop(); }

  void post(const Job& job) {
    loop_.mailbox()([this, job] {
      std::erase_if(tasks_, [](const proxy::Task<>& task) { return task.done(); });
      if (tasks_.size() == kMostOpenRequests) return job.done({.failure = "too many requests are open"});
      tasks_.push_back(deliver(job));
      tasks_.back().start();
    });
  }

 private:
  proxy::Task<WebhookReply> exchange(const Job& job) {
    const proxy::UpstreamRequest request{
        .client = &client_, .server = job.url.server, .trust = job.url.tls ? &trust_ : nullptr};
    const proxy::Upstream upstream = co_await upstreams_.connect(request);
    const std::string text = request_text(job.url, job.body);
    co_await upstream.stream->write(text);
    co_return co_await read_reply(*upstream.stream);
  }

  proxy::Task<> deliver(Job job) {
    WebhookReply reply{.failure = "it did not answer in time"};
    try {
      auto attempt = loop_.within(job.deadline - SteadyClock::now(), exchange(job));
      const std::optional<WebhookReply> answered = co_await attempt;
      if (answered) reply = *answered;
    } catch (const std::exception& error) {
      reply.failure = error.what();
    }
    job.done(reply);
  }

  proxy::Loop loop_;
  ProxyLimits limits_;
  proxy::Client client_;
  proxy::TrustStore trust_;
  proxy::Upstreams upstreams_{loop_, limits_};
  std::list<proxy::Task<>> tasks_;
};

Webhooks::Webhooks(const UpstreamChoice& upstream, const HostEnv& host)
    : sender_(std::make_unique<Sender>(upstream, host)) {}

Webhooks::~Webhooks() = default;

void Webhooks::post(const std::string& url, std::string body, Moment deadline, std::function<void(WebhookReply)> done) {
  const std::optional<Url> parsed = Url::parse(url);
  if (!parsed) return done({.failure = "its URL is malformed"});
  sender_->post({*parsed, std::move(body), deadline, std::move(done)});
}

}  // namespace cordon
