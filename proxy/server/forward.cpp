#include "proxy/server/forward.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/base64.h"
#include "proxy/server/token_requests.h"

namespace cordon::proxy {
namespace {

// With these, a server acts on another method or path than the one that the rules saw.
constexpr std::array kOverrideFields{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url",
                                     "x-rewrite-url"};
constexpr std::array kIdempotentMethods{"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
constexpr std::array kOverrideParameters{"-method",    "$httpmethod",  "-httpmethod",
                                         "httpmethod", "$httpheaders", "$headers"};
constexpr std::size_t kVettedBytes = std::size_t{1} << 20;
constexpr std::size_t kMostNextPages = 1024;
constexpr std::size_t kLongestNextPage = 2048;
constexpr auto kClientCheckInterval = std::chrono::milliseconds(500);
// A client may close its direction and still wait for the reply.
constexpr auto kPatienceAfterClose = std::chrono::seconds(2);

bool is_override(const Field& field) {
  return std::ranges::count(kOverrideFields, plain_name(field.name)) > 0;
}

bool overrides_method_in_query(const Url& url) {
  std::string query = url.target.substr(url.path().size());
  std::ranges::replace_if(query, [](char c) { return c == '?' || c == ';'; }, '&');
  return std::ranges::any_of(split(query, '&'), [](const std::string& pair) {
    const std::string name = plain_name(percent_decode(pair.substr(0, pair.find('='))).value_or(""));
    return std::ranges::count(kOverrideParameters, name) > 0 || std::ranges::count(kOverrideFields, name) > 0;
  });
}

bool names_a_coding(const Field& field) {
  return same_name(field.name, "content-encoding") && !field.value.empty() && !same_name(field.value, "identity");
}

void check_shape(const Head& request, const Url& url, const RequestVerdict& decided) {
  const bool by_rules = decided.by_rules ||
                        (decided.route != nullptr && (decided.route->vet || restricts(decided.route->keyed_requests)));
  if (by_rules && (std::ranges::any_of(request.fields, is_override) || overrides_method_in_query(url))) {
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
  // `by_base_url` is set if the client came that way.
  Exchange(Outgoing& outgoing, const CredentialRoute* by_base_url)
      : outgoing_(outgoing),
        connection_(outgoing.connection),
        request_(outgoing.reader),
        url_(outgoing.url),
        scrubber_(outgoing.scrubber),
        by_base_url_(by_base_url),
        has_body_(!request_.done() || !outgoing.body.empty()) {
    const Head& head = request_.head();
    route_.policy = &connection_.policy();
    route_.client = connection_.client()->id;
    route_.server = outgoing.route != nullptr ? outgoing.route->upstream.server : url_.server;
    route_.plain_http = !url_.tls;
    if (url_.tls)
      route_.trust = (outgoing.credential != nullptr ? outgoing.credential->trust : connection_.client()->trust).get();
    // Any other protocol could carry requests past the rules.
    const bool may_upgrade =
        same_name(head.get("upgrade"), "websocket") || !is_inspected(connection_.policy(), url_.server);
    if (may_upgrade && !has_body_ && head.has_token("connection", "upgrade")) upgrade_ = head.get("upgrade");
  }

  Task<bool> run(const Verdict& verdict) {
    Task<bool> delivering = deliver(verdict);
    Task<> watching = watch_client();
    co_await Either(delivering, watching);
    co_return delivering.done() && delivering.result();
  }

 private:
  enum class Outcome : std::uint8_t { complete, no_response, closed };

  Task<bool> deliver(const Verdict& verdict) {
    Upstreams& upstreams = connection_.services.upstreams;
    const bool repeatable = !has_body_ && std::ranges::count(kIdempotentMethods, request_.head().method) > 0;
    // The upstream may close an idle connection just as it is used again. A client is ready for that only on a
    // connection that it has used before.
    const bool client_reuses = connection_.requests++ > 0;
    Task<Upstream> opening =
        repeatable || client_reuses ? upstreams.reuse_or_connect(route_) : upstreams.connect(route_);
    upstream_ = co_await opening;
    connection_.record_allowed(verdict, &upstream_);
    Outcome outcome = co_await attempt();
    if (outcome == Outcome::no_response && upstream_.reused) {
      if (!repeatable) co_return false;
      upstream_ = co_await upstreams.connect(route_);
      outcome = co_await attempt();
    }
    if (outcome == Outcome::no_response)
      throw Refusal(kBadGateway, Rule::no_response, "it closed the connection without answering");
    if (outcome == Outcome::complete && upstream_persists_) upstreams.keep(route_, std::move(upstream_));
    co_return outcome == Outcome::complete&& client_persists_;
  }

  // Ends once the client has left and the upstream is silent. One that speaks finds out by itself.
  Task<> watch_client() {
    for (bool left = false; !left;) {
      co_await connection_.services.loop.sleep(kClientCheckInterval);
      const auto latest = (upstream_.stream ? *upstream_.stream : connection_.stream).last_traffic();
      left = Clock::now() - latest > kPatienceAfterClose && connection_.stream.peer_has_closed();
    }
  }

  bool asks_parent() const { return upstream_.parent != nullptr && route_.plain_http; }

  std::string outgoing_head() {
    Head head = outgoing_.head;
    if (asks_parent()) head.target.insert(0, url_.origin());
    if (!upgrade_.empty()) {
      head.set("Connection", "Upgrade");
      head.set("Upgrade", upgrade_);
    }
    if (asks_parent() && !upstream_.parent->login.empty()) {
      if (parent_login_.empty()) scrubber_.add(parent_login_ = to_base64(upstream_.parent->login));
      head.set("Proxy-Authorization", "Basic " + parent_login_);
    }
    std::string text = head.serialise();
    if (outgoing_.keyed) wipe(head);
    return text;
  }

  Task<BodyEnd> send() {
    {
      const Wiped head(outgoing_head());
      const bool written = co_await upstream_.stream->write(head.text);
      if (!written) co_return BodyEnd::sink_gone;
    }
    const bool in_chunks = outgoing_.head.count("transfer-encoding") > 0;
    Task<BodyEnd> body = pass_body(connection_.stream, request_, *upstream_.stream, in_chunks, nullptr,
                                   in_chunks ? as_chunk(outgoing_.body) : outgoing_.body);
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

  // A path from the upstream's root means something else at the proxy's.
  void move_location(Head& head) const {
    const std::string location = head.get("location");
    if (!location.starts_with('/') || location.starts_with("//")) return;
    const std::string base = by_base_url_->base_path();
    const bool within = (location.substr(0, location.find('?')) + "/").starts_with(base + "/");
    head.set("Location",
             within ? "/" + by_base_url_->service + location.substr(base.size()) : url_.origin() + location);
  }

  // The further pages of a list may have another path: GitHub's name the repository by its number.
  void note_next_pages(const Head& head) const {
    if (request_.head().method != "GET" || head.status != 200) return;
    std::set<std::string>& pages = connection_.client()->next_pages;
    for (const std::string& link : split(head.get("link"), '<')) {
      const auto url = Url::parse(link.substr(0, link.find('>')));
      if (!url || url->server != url_.server || !contains(link, "rel=\"next\"") || link.size() > kLongestNextPage)
        continue;
      if (pages.size() >= kMostNextPages) pages.clear();
      pages.insert(url->origin().append(url->path()));
    }
  }

  Task<Outcome> pass_response(HttpReader& response) {
    Head& head = response.head();
    if (outgoing_.keyed && !response.done() && std::ranges::any_of(head.fields, names_a_coding)) {
      throw Refusal(kBadGateway, Rule::compressed_response,
                    "it compressed a reply unasked, which hides any echo of the key");
    }
    if (outgoing_.keyed && head.status == 401 && outgoing_.credential->key) outgoing_.credential->key->doubt();
    if (outgoing_.route != nullptr && restricts(outgoing_.route->endpoints)) note_next_pages(head);
    if (by_base_url_ != nullptr) move_location(head);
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
    // Where the framing cannot show that the reply was cut, a reset does.
    if (end == BodyEnd::source_broke && length_unknown && !in_chunks) connection_.stream.break_off();
    co_return end == BodyEnd::complete ? Outcome::complete : Outcome::closed;
  }

  Outgoing& outgoing_;
  Connection& connection_;
  HttpReader& request_;
  const Url& url_;
  Scrubber& scrubber_;
  const CredentialRoute* by_base_url_;
  bool has_body_;
  UpstreamRequest route_;
  Upstream upstream_;
  std::string upgrade_;
  std::string parent_login_;
  bool sent_whole_ = false;
  bool upstream_persists_ = false;
  bool client_persists_ = false;
};

// A refused request may be what an allowed one stands for: the next page of a list, or a GraphQL query, which the
// rules know by the method QUERY.
Task<> reconsider(Outgoing& request, RequestVerdict& decided) {
  const Rule rule = decided.verdict.rule;
  const Connection& connection = request.connection;
  const Url& url = request.url;
  if (rule == Rule::endpoint_not_allowed && request.head.method == "GET" &&
      connection.client()->next_pages.contains(url.origin().append(url.path()))) {
    decided.verdict = {.allowed = true,
                       .rule = Rule::endpoint_allowed,
                       .reason = "a further page of an allowed list",
                       .origin = decided.verdict.origin};
    co_return;
  }
  if (request.head.method != "POST" || !url.target.ends_with("/graphql") || url.path() != url.target) co_return;
  if (rule != Rule::endpoint_not_allowed && rule != Rule::path_not_allowed) co_return;
  const RequestVerdict as_query = request_verdict(connection.policy(), "QUERY", url, decided.route);
  if (!as_query.verdict.allowed) co_return;
  co_await request.read_whole_body(kLargestTokenMessage);
  const auto message = TokenMessage::parse(request.body, kJsonType);
  if (!message || !is_graphql_query(*message)) co_return;
  request.replace_body(message->text());
  request.head.set("Content-Type", kJsonType);
  decided = as_query;
}

Task<> vet(Outgoing& request) {
  co_await request.read_body_up_to(kVettedBytes);
  const bool coded = std::ranges::any_of(request.head.fields, names_a_coding);  // the server reads other bytes
  const bool whole = !coded && request.reader.done() && request.body.size() <= kVettedBytes;
  const std::string_view start = std::string_view(request.body).substr(0, coded ? 0 : kVettedBytes);
  if (const auto refusal = request.route->vet(request.head.method, request.url.target, start, whole))
    throw Refusal(*refusal);
}

}  // namespace

void describe_request(Connection& connection, const Head& request, const Url& url) {
  connection.attempt = {Operation::request(request.method), url.origin().append(url.path()), url.server};
  connection.attempt.query = url.target.substr(url.path().size());
}

Task<bool> forward(Connection& connection, HttpReader& request, const Url& url, const CredentialRoute* route) {
  describe_request(connection, request.head(), url);
  const CredentialRoute* shown = route_by_phantom(connection, request.head(), url);
  const bool keeps_route = shown == nullptr || (route != nullptr && shown->service != route->service);
  RequestVerdict decided =
      request_verdict(connection.policy(), request.head().method, url, keeps_route ? route : shown);
  if (decided.route != nullptr) connection.attempt.credential = decided.route->service;
  check_shape(request.head(), url, decided);
  Outgoing outgoing(connection, request, url);
  if (!decided.verdict.allowed) co_await reconsider(outgoing, decided);
  const Verdict verdict = co_await connection.admit_request(decided);
  outgoing.route = decided.route;
  if (decided.route != nullptr) outgoing.credential = &connection.client()->credential_for(*decided.route);
  if (decided.route != nullptr && decided.route->vet) co_await vet(outgoing);
  if (concerns_tokens(outgoing)) co_return co_await serve_token_request(outgoing, verdict);
  co_await outgoing.authorize();
  Exchange exchange(outgoing, route);
  co_return co_await exchange.run(verdict);
}

}  // namespace cordon::proxy
