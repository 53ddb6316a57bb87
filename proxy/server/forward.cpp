#include "proxy/server/forward.h"

#include "base/base64.h"

#include <algorithm>
#include <array>

namespace cordon::proxy {
namespace {

// With these, a server acts on another method or path than the one that the rules saw.
constexpr std::array kOverrideFields{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url",
                                     "x-rewrite-url"};
constexpr std::array kIdempotentMethods{"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};

bool overrides_method_in_query(const Url& url) {
  const Strings pairs = split(std::string_view(url.target).substr(url.path().size()), '&');
  return std::ranges::any_of(pairs, [](const std::string& pair) {
    const auto name = percent_decode(pair.substr(0, pair.find('=')));
    return name == "_method" || name == "?_method";
  });
}

// CGI and its heirs read an underscore as a hyphen.
bool is_override(const Field& field) {
  std::string name = to_lower(field.name);
  std::ranges::replace(name, '_', '-');
  return std::ranges::count(kOverrideFields, name) > 0;
}

bool names_a_coding(const Field& field) {
  return same_name(field.name, "content-encoding") && !field.value.empty() && !same_name(field.value, "identity");
}

void check_shape(const Head& request, const Url& url, const RequestVerdict& decided) {
  if (decided.by_rules && (std::ranges::any_of(request.fields, is_override) || overrides_method_in_query(url))) {
    throw Refusal(kForbidden, Rule::method_override,
                  "a request under endpoint rules may not override its method or path");
  }
  if (same_name(request.method, "CONNECT") || (decided.route != nullptr && same_name(request.method, "TRACE"))) {
    throw Refusal(kForbidden, Rule::method_refused, "this method is not passed on");
  }
}

// Such a server opens with a SETTINGS frame, whatever it is sent.
void check_not_http2(std::string_view reply) {
  if (reply.size() > 3 && reply[0] == 0 && reply[3] == 4) refuse_http2_upstream();
}

enum class BodyEnd : std::uint8_t { complete, source_broke, sink_gone };

// Streams a body, sending `head` with its first piece.
Task<BodyEnd> pass_body(Stream& from, HttpReader& reader, Stream& to, bool in_chunks, Scrubber* scrubber,
                        std::string head) {
  for (;;) {
    {
      std::string piece = reader.take_body(from.inbox);
      if (scrubber != nullptr) scrubber->scrub(piece);
      if (scrubber != nullptr && reader.done()) piece += scrubber->finish();
      if (in_chunks) piece = as_chunk(piece).append(reader.done() ? kLastChunk : "");
      piece.insert(0, std::exchange(head, {}));
      const bool written = co_await to.write(piece);
      if (!written) co_return BodyEnd::sink_gone;
    }
    if (reader.done()) co_return BodyEnd::complete;
    const bool more = co_await from.fill();
    if (!more && (from.failed() || !reader.take_end())) co_return BodyEnd::source_broke;
  }
}

// One request and its response. The request's body goes up while the response comes down.
class Exchange {
 public:
  Exchange(Connection& connection, HttpReader& request, const Url& url, const Credential* credential)
      : connection_(connection), request_(request), url_(url), credential_(credential), has_body_(!request.done()) {
    const Head& head = request.head();
    route_.policy = &connection.policy();
    route_.client = connection.client()->id;
    route_.server = credential != nullptr ? credential->route().upstream.server : url.server;
    route_.plain_http = !url.tls;
    if (url.tls) route_.trust = credential != nullptr ? credential->trust().get() : connection.client()->trust.get();
    if (credential != nullptr) credential->guard(scrubber_);
    // Any other protocol could carry requests past the rules.
    const bool may_upgrade =
        same_name(head.get("upgrade"), "websocket") || !is_inspected(connection.policy(), url.server);
    if (may_upgrade && !has_body_ && head.has_token("connection", "upgrade")) upgrade_ = head.get("upgrade");
  }

  Task<bool> run(const Verdict& verdict) {
    Upstreams& upstreams = connection_.services.upstreams;
    upstream_ = co_await upstreams.reuse_or_connect(route_);
    connection_.record_allowed(verdict, &upstream_);
    Outcome outcome = co_await attempt();
    // The upstream may close an idle connection just as it is used again.
    if (outcome == Outcome::no_response && upstream_.reused && !has_body_ &&
        std::ranges::count(kIdempotentMethods, request_.head().method) > 0) {
      upstream_ = co_await upstreams.connect(route_);
      outcome = co_await attempt();
    }
    if (outcome == Outcome::no_response)
      throw Refusal(kBadGateway, Rule::no_response, "it closed the connection without answering");
    if (outcome == Outcome::complete && upstream_persists_) upstreams.keep(route_, std::move(upstream_));
    co_return outcome == Outcome::complete&& client_persists_;
  }

 private:
  enum class Outcome : std::uint8_t { complete, no_response, closed };

  bool asks_parent() const { return upstream_.parent != nullptr && route_.plain_http; }

  // The framing is written afresh from what was parsed, so the upstream cannot read it differently.
  std::string outgoing_head() {
    Head head = request_.head();
    head.remove_hop_fields();
    head.remove("host");
    head.fields.insert(head.fields.begin(), {"Host", url_.authority()});
    head.target = asks_parent() ? url_.origin() + url_.target : url_.target;
    if (request_.chunked()) head.set("Transfer-Encoding", "chunked");
    if (const auto length = request_.content_length()) head.set("Content-Length", std::to_string(*length));
    if (!upgrade_.empty()) {
      head.set("Connection", "Upgrade");
      head.set("Upgrade", upgrade_);
    }
    if (asks_parent() && !upstream_.parent->login.empty()) {
      if (parent_login_.empty()) scrubber_.add(parent_login_ = to_base64(upstream_.parent->login));
      head.set("Proxy-Authorization", "Basic " + parent_login_);
    }
    return credential_ != nullptr ? credential_->serialise_with_key(std::move(head)) : head.serialise();
  }

  Task<BodyEnd> send() {
    {
      const Wiped head(outgoing_head());
      const bool written = co_await upstream_.stream->write(head.text);
      if (!written) co_return BodyEnd::sink_gone;
    }
    Task<BodyEnd> body = pass_body(connection_.stream, request_, *upstream_.stream, request_.chunked(), nullptr, "");
    const BodyEnd end = co_await body;
    sent_whole_ = end == BodyEnd::complete;
    co_return end;
  }

  Task<Outcome> attempt() {
    sent_whole_ = false;
    Task<BodyEnd> sending = send();
    Task<Outcome> receiving = receive();
    co_await Either(sending, receiving);
    if (sending.done() && sending.result() == BodyEnd::source_broke) co_return Outcome::closed;
    const Outcome outcome = co_await receiving;
    co_return outcome == Outcome::complete && !sent_whole_ ? Outcome::closed : outcome;
  }

  std::string incoming_head(const Head& head) const {
    std::string text = head.serialise();
    scrubber_.scrub_whole(text);
    return text;
  }

  Task<Outcome> receive() {
    const auto kind =
        request_.head().method == "HEAD" ? HttpReader::Kind::response_without_body : HttpReader::Kind::response;
    for (;;) {
      HttpReader response(kind, connection_.limits().response_head_bytes);
      if (upstream_.stream->inbox.empty()) co_await upstream_.stream->fill();
      check_not_http2(upstream_.stream->inbox);
      const bool arrived = co_await read_head(*upstream_.stream, response);
      if (!arrived) co_return Outcome::no_response;
      Head& head = response.head();
      if (head.status < 100)
        throw Refusal(kBadGateway, Rule::bad_response, "the upstream's status is not one of HTTP's");
      if (head.status == 407 && asks_parent()) refuse_for_parent(*upstream_.parent, head.status);
      if (head.status == 101) co_return co_await switch_protocols(head);
      if (head.status >= 200) co_return co_await pass_response(response);
      if (request_.head().version == 10) continue;
      head.remove_hop_fields();
      const std::string interim = incoming_head(head);
      const bool written = co_await connection_.stream.write(interim);
      if (!written) co_return Outcome::closed;
    }
  }

  Task<Outcome> switch_protocols(const Head& head) {
    if (upgrade_.empty() || !sent_whole_)
      throw Refusal(kBadGateway, Rule::bad_response, "it switched protocols unasked");
    connection_.can_answer = false;
    const std::string text = incoming_head(head);
    co_await connection_.stream.write(text);
    Task<bool> outward = pump(connection_.stream, *upstream_.stream, connection_.services.pipes);
    Task<bool> inward = pump(*upstream_.stream, connection_.stream, connection_.services.pipes, &scrubber_);
    co_await relay(outward, inward);
    co_return Outcome::closed;
  }

  Task<Outcome> pass_response(HttpReader& response) {
    Head& head = response.head();
    if (credential_ != nullptr && !response.done() && std::ranges::any_of(head.fields, names_a_coding)) {
      throw Refusal(kBadGateway, Rule::compressed_response,
                    "it compressed a reply unasked, which hides any echo of the key");
    }
    const auto length = response.content_length();
    const bool length_unknown = !response.done() && !length;
    const bool in_chunks = length_unknown && request_.head().version == 11;
    upstream_persists_ = response.keep_alive();
    client_persists_ = request_.keep_alive() && request_.done() && (in_chunks || !length_unknown);
    head.remove_hop_fields();
    if (length) head.set("Content-Length", std::to_string(*length));
    if (in_chunks) head.set("Transfer-Encoding", "chunked");
    head.set("Connection", client_persists_ ? "keep-alive" : "close");
    connection_.can_answer = false;
    Task<BodyEnd> body =
        pass_body(*upstream_.stream, response, connection_.stream, in_chunks, &scrubber_, incoming_head(head));
    const BodyEnd end = co_await body;
    co_return end == BodyEnd::complete ? Outcome::complete : Outcome::closed;
  }

  Connection& connection_;
  HttpReader& request_;
  const Url& url_;
  const Credential* credential_;
  bool has_body_;
  UpstreamRequest route_;
  Upstream upstream_;
  std::string upgrade_;
  std::string parent_login_;
  Scrubber scrubber_;
  bool sent_whole_ = false;
  bool upstream_persists_ = false;
  bool client_persists_ = false;
};

}  // namespace

void describe_request(Connection& connection, const Head& request, const Url& url) {
  connection.attempt = {Operation::request(request.method), url.origin().append(url.path()), url.server};
  connection.attempt.query = url.target.substr(url.path().size());
}

Task<bool> forward(Connection& connection, HttpReader& request, const Url& url, const CredentialRoute* route) {
  describe_request(connection, request.head(), url);
  const RequestVerdict decided = request_verdict(connection.policy(), request.head().method, url, route);
  if (decided.route != nullptr) connection.attempt.credential = decided.route->service;
  check_shape(request.head(), url, decided);
  const Verdict verdict = co_await connection.admit_request(decided);
  Exchange exchange(connection, request, url, connection.client()->credential_for(decided.route));
  co_return co_await exchange.run(verdict);
}

}  // namespace cordon::proxy
