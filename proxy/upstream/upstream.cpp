#include "proxy/upstream/upstream.h"

#include <span>
#include <stdexcept>

#include <fmt/format.h>

#include "base/base64.h"
#include "base/error.h"
#include "proxy/http/refusal.h"

namespace cordon::proxy {
namespace {

constexpr auto kHeadStart = std::chrono::milliseconds(250);
constexpr auto kIdleLife = std::chrono::seconds(30);
constexpr std::size_t kMostIdle = 64;

// RFC 8305: each address gets a head start on the next, so that a dead route costs little.
Task<Dialled> dial_any(Loop& loop, std::span<const IpEndpoint> endpoints) {
  Task<Dialled> first = dial(loop, endpoints.front());
  if (endpoints.size() == 1) co_return co_await first;
  Task<> head_start = loop.sleep(kHeadStart);
  Task<Dialled> others = dial_any(loop, endpoints.subspan(1));
  co_await Either(first, head_start);
  co_await Either(first, others);
  Task<Dialled>& earlier = first.done() ? first : others;
  Task<Dialled>& later = first.done() ? others : first;
  Dialled result = earlier.result();
  if (result.stream) co_return result;
  Dialled second = co_await later;
  if (second.stream) co_return second;
  co_return result;
}

// Only the addresses returned here are dialled; the name is not looked up again.
std::vector<IpEndpoint> checked_endpoints(const UpstreamRequest& request, const ParentProxy* parent,
                                          const Resolution& resolution) {
  const HostPort& next_hop = parent != nullptr ? parent->server : request.server;
  if (resolution.addresses.empty()) {
    throw Refusal(kBadGateway, Rule::resolve_failed,
                  "cannot resolve " + next_hop.host.name + ": " + resolution.failure);
  }
  std::vector<IpEndpoint> endpoints;
  Verdict refusal;
  for (const IpAddress& address : resolution.addresses) {
    Verdict verdict = address_verdict(*request.policy, next_hop, address);
    // The user chose the parent proxy, so it may be on loopback.
    if (verdict.allowed || (parent != nullptr && !is_forbidden_address(address))) {
      endpoints.push_back({address, next_hop.port});
    } else {
      refusal = std::move(verdict);
    }
  }
  if (endpoints.empty()) throw Refusal(refusal);
  return endpoints;
}

std::string pool_key(const UpstreamRequest& request) {
  return fmt::format("{} {} {}", request.client, request.server.text(), fmt::ptr(request.trust));
}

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
  HttpReply reply{.status = reader.head().status,
                  .body = reader.take_body(stream.inbox),
                  .retry_after = reader.head().get("retry-after"),
                  .content_type = reader.head().get("content-type")};
  while (!reader.done() && reply.body.size() <= largest) {
    const bool more = co_await stream.fill();
    if (!more && (stream.failed() || !reader.take_end())) throw std::runtime_error("its reply was cut short");
    if (!more) break;
    reply.body += reader.take_body(stream.inbox);
  }
  if (reply.body.size() > largest) throw std::runtime_error("its reply is too large");
  co_return reply;
}

// A 2xx to CONNECT has no body, whatever its fields say (RFC 9110, section 9.3.6), so only the status line is parsed.
Task<int> read_connect_status(Stream& stream, std::size_t limit) {
  std::string& inbox = stream.inbox;
  while (inbox.size() <= limit && !contains(inbox, "\r\n\r\n")) {
    const bool more = co_await stream.fill();
    if (!more) co_return 0;
  }
  const std::size_t end = inbox.find("\r\n\r\n");
  if (end == std::string::npos) co_return 0;
  std::string line = inbox.substr(0, inbox.find("\r\n")) + "\r\n\r\n";
  inbox.erase(0, end + 4);
  HttpReader response(HttpReader::Kind::response_without_body, limit);
  response.take_head(line);
  co_return response.head().status;
}

}  // namespace

Task<bool> read_head(Stream& stream, HttpReader& reader) {
  while (!reader.take_head(stream.inbox)) {
    const bool more = co_await stream.fill();
    if (!more) co_return false;
  }
  co_return true;
}

void refuse_http2_upstream() {
  throw Refusal(kBadGateway, Rule::http2_unsupported, "it speaks only HTTP/2, and the proxy's requests are HTTP/1.1");
}

// The parent's own words are not passed on, since they may repeat its password.
void refuse_for_parent(const ParentProxy& parent, int status) {
  const std::string what = status == 407 ? "wants a valid Basic login"
                           : status == 0 ? "closed the connection"
                                         : "answered " + std::to_string(status);
  throw Refusal(kBadGateway, Rule::upstream_proxy_refused, "the upstream proxy " + parent.server.text() + " " + what);
}

Task<> Upstreams::tunnel_through_parent(Upstream& upstream, const HostPort& server) {
  Head request;
  request.method = "CONNECT";
  request.target = server.text();
  request.set("Host", server.text());
  const std::string& login = upstream.parent->login;
  if (!login.empty()) request.set("Proxy-Authorization", "Basic " + to_base64(login));
  const std::string text = request.serialise();
  co_await upstream.stream->write(text);
  // Interim responses may come first.
  for (int status = 100; status / 100 != 2;) {
    status = co_await read_connect_status(*upstream.stream, limits_.response_head_bytes);
    if (status < 100 || status == 101 || status >= 300) refuse_for_parent(*upstream.parent, status);
  }
}

Task<Upstream> Upstreams::open(const UpstreamRequest& request) {
  Upstream upstream;
  upstream.parent = parent_for(*request.policy, request.server, request.plain_http);
  const HostPort& next_hop = upstream.parent != nullptr ? upstream.parent->server : request.server;
  Task<Resolution> resolving = resolver_.resolve(next_hop.host);
  const Resolution resolution = co_await resolving;
  const std::vector<IpEndpoint> endpoints = checked_endpoints(request, upstream.parent, resolution);
  Dialled dialled = co_await dial_any(loop_, endpoints);
  if (!dialled.stream) {
    throw Refusal(kBadGateway, Rule::connect_failed,
                  "cannot connect to " + next_hop.text() + ": " + errno_text(dialled.error));
  }
  upstream.stream = std::move(dialled.stream);
  upstream.address = dialled.address;
  if (upstream.parent != nullptr && !request.plain_http) co_await tunnel_through_parent(upstream, request.server);
  if (request.trust == nullptr) co_return upstream;

  Task<std::string> handshake = upstream.stream->start_tls(request.trust->client_session(request.server.host));
  const std::string failure = co_await handshake;
  if (contains(failure, "no application protocol")) refuse_http2_upstream();
  if (!failure.empty()) {
    throw Refusal(kBadGateway, Rule::upstream_tls_failed,
                  "TLS to the upstream failed: " + failure + " (a private CA goes in tls_ca or SSL_CERT_FILE)");
  }
  co_return upstream;
}

Task<Upstream> Upstreams::connect(const UpstreamRequest& request) {
  auto opening = loop_.within(limits_.dial_time, open(request));
  std::optional<Upstream> upstream = co_await opening;
  if (!upstream) throw Refusal(504, Rule::connect_timeout, "connecting took too long");
  co_return std::move(*upstream);
}

Task<Upstream> Upstreams::reuse_or_connect(const UpstreamRequest& request) {
  const std::string key = pool_key(request);
  for (auto entry = idle_.begin(); entry != idle_.end(); ++entry) {
    if (entry->key != key || !entry->upstream.stream->is_quiet()) continue;
    Upstream upstream = std::move(entry->upstream);
    idle_.erase(entry);
    upstream.reused = true;
    co_return upstream;
  }
  co_return co_await connect(request);
}

Task<HttpReply> Upstreams::ask(const UpstreamRequest& route, const HttpRequest& request) {
  const Upstream upstream = co_await connect(route);
  const std::string text = request_text(request);
  co_await upstream.stream->write(text);
  co_return co_await read_reply(*upstream.stream, request.largest_reply);
}

void Upstreams::keep(const UpstreamRequest& request, Upstream upstream) {
  idle_.push_front({pool_key(request), std::move(upstream)});
  if (idle_.size() > kMostIdle) idle_.pop_back();
}

void Upstreams::close_stale() {
  std::erase_if(idle_, [](const Idle& entry) {
    return Clock::now() - entry.upstream.stream->last_traffic() > kIdleLife || !entry.upstream.stream->is_quiet();
  });
}

}  // namespace cordon::proxy
