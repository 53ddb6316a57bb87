#include "proxy/server/outgoing.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "proxy/credentials/sigv4.h"

namespace cordon::proxy {
namespace {

using Role = RouteOptions::Role;

constexpr std::size_t kLargestSignedBody = std::size_t{32} << 20;
constexpr std::size_t kMostHeldBytes = std::size_t{256} << 20;

bool takes_key(const CredentialRoute& route) {
  return options_of(route).role == Role::key || options_of(route).role == Role::login_api;
}

// Nothing else may stand beside the phantom: a server could read that instead.
bool is_own_phantom(const Client& client, const std::string& login, const CredentialRoute& route) {
  const auto found = find_phantom(login);
  if (!found) return false;
  const bool whole = found->length == login.size() || options_of(route).aws;  // a signature is replaced as a whole
  const Strings ids{std::string(found->id)};
  return whole &&
         std::ranges::any_of(client.credentials, [&](const Credential& each) { return !each.own_among(ids).empty(); });
}

}  // namespace

const CredentialRoute* route_by_phantom(const Connection& connection, const Head& request, const Url& url) {
  const CredentialRoute* best = nullptr;
  const Strings ids = connection.policy().routes.empty() ? Strings{} : phantom_ids_in(request);
  for (const CredentialRoute& route : connection.policy().routes) {
    if (ids.empty() || !route_holds(route, url)) continue;
    if (!takes_key(route)) return &route;
    if (connection.client()->credential_for(route).own_among(ids).empty()) continue;
    if (best == nullptr || route.base_path().size() > best->base_path().size()) best = &route;
  }
  return best;
}

Outgoing::Outgoing(Connection& its_connection, HttpReader& its_reader, const Url& its_url)
    : connection(its_connection), reader(its_reader), url(its_url), head(reader.head()) {
  // The framing is written afresh from what was parsed, so the upstream cannot read it differently.
  head.remove_hop_fields();
  head.remove("host");
  head.fields.insert(head.fields.begin(), {"Host", url.authority()});
  head.target = url.target;
  if (reader.chunked()) head.set("Transfer-Encoding", "chunked");
  if (const auto length = reader.content_length()) head.set("Content-Length", std::to_string(*length));
}

Outgoing::~Outgoing() {
  connection.services.held_bytes -= counted_bytes_;
  if (keyed) wipe(head);
}

Task<> Outgoing::read_body_up_to(std::size_t size) {
  Stream& stream = connection.stream;
  if (head.has_token("expect", "100-continue") && !reader.done()) {
    head.remove("expect");
    co_await stream.write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  for (;;) {
    body += reader.take_body(stream.inbox);
    std::size_t& held = connection.services.held_bytes;
    held += body.size() - counted_bytes_;
    counted_bytes_ = body.size();
    if (held > kMostHeldBytes) throw Refusal(503, Rule::body_too_large, "too many bodies are being examined at once");
    if (reader.done() || body.size() >= size) co_return;
    const bool more = co_await stream.fill();
    if (!more) throw Refusal(kBadRequest, Rule::malformed_request, "its body was cut short");
  }
}

Task<> Outgoing::read_whole_body(std::size_t limit) {
  const bool may_fit = reader.content_length().value_or(0) <= limit;
  if (may_fit) co_await read_body_up_to(limit + 1);
  if (!may_fit || body.size() > limit)
    throw Refusal(413, Rule::body_too_large,
                  "its body has to be examined, and passes " + std::to_string(limit) + " bytes");
  if (reader.chunked()) replace_body(std::move(body));
}

void Outgoing::replace_body(std::string text) {
  body = std::move(text);
  head.remove("transfer-encoding");
  head.set("Content-Length", std::to_string(body.size()));
}

// By server, since a route's base path need not hold every path that takes a login.
void Outgoing::check_account() const {
  const Client& client = *connection.client();
  for (const CredentialRoute& each : connection.policy().routes) {
    if (!each.own_account_only || !route_serves(each, url.server)) continue;
    for (const std::string& login : logins_in(head, each)) {
      if (is_own_phantom(client, login, each) || client.known_logins.has(login)) continue;
      throw Refusal(kForbidden, Rule::other_login,
                    "it carries a login that you did not have when the run began; if it is yours, start the run "
                    "again, or run cordon with --allow-other-logins");
    }
  }
}

Task<> Outgoing::wait_for_turn() {
  const auto wait = credential->limiter->take_turn(Clock::now());
  if (!wait) throw Refusal(429, Rule::rate_limited, "it passes the rate_limit of " + route->service);
  if (wait->count() > 0) co_await connection.services.loop.sleep(*wait);
}

void Outgoing::guard(std::string_view secret) {
  scrubber.add(secrets_.emplace_back(std::make_shared<const Secret>(secret))->view());
}

// `id` is empty if the request shows no login at all.
Task<> Outgoing::put_in(const CredentialRoute& keys_route, std::string id) {
  const Credential& source = connection.client()->credential_for(keys_route);
  const auto& aws = options_of(keys_route).aws;
  if (aws && signing_needs_body(head)) co_await read_whole_body(kLargestSignedBody);
  SecretPointer secret;
  if (source.login) secret = co_await source.login->redeem(connection.services.loop, id);
  if (source.key) secret = co_await source.key->get(connection.services.loop);
  if (!secret || secret->view().empty()) {
    if (!id.empty()) remove_phantom(head, id);
    co_return;
  }
  const std::string_view key = secret->view();
  Strings sent;
  if (aws) {
    head.set("Accept-Encoding", "identity");  // first, since the client may have signed it
    sign_again(head, body, key, *aws, std::time(nullptr));
    sent = split(key, ' ');
    sent.erase(sent.begin());  // the id is no secret, and AWS's replies name it
  } else if (id.empty() || !keys_route.swaps_in_place || !swap_phantom(head, id, key, keys_route, sent)) {
    if (keys_route.needs_phantom) co_return;
    inject_key(head, id.empty() ? phantom_id(source.phantom) : id, key, keys_route, sent);
  }
  keyed = true;
  scrubber.add(secrets_.emplace_back(secret)->view());
  for (std::string& form : sent) {
    if (form != key) guard(form);
    wipe(form);
  }
}

Task<> Outgoing::authorize() {
  check_account();
  if (route == nullptr || !takes_key(*route)) co_return;
  if (credential->limiter) co_await wait_for_turn();
  const Client& client = *connection.client();
  Strings ids = phantom_ids_in(head);
  const std::string id = credential->own_among(ids);
  std::erase(ids, id);
  const bool shows_no_login = id.empty() && ids.empty() && logins_in(head, *route).empty();
  if (!gets_key(*route, head.method, url)) {
    if (!id.empty()) remove_phantom(head, id);
  } else if (!id.empty() ||
             (options_of(*route).replaces_logins ? !shows_no_login : shows_no_login && !route->needs_phantom)) {
    co_await put_in(*route, id);
  }
  // A client that was given two keys may send both, as it does outside.
  for (const CredentialRoute& other : connection.policy().routes) {
    if (ids.empty() || !takes_key(other) || !route_holds(other, url)) continue;
    const std::string others_id = client.credential_for(other).own_among(ids);
    if (others_id.empty() || !gets_key(other, head.method, url)) continue;
    const RequestVerdict decided = request_verdict(connection.policy(), head.method, url, &other);
    // Rules of its own have had neither the checks for overrides nor a turn of its limit.
    const bool unchecked =
        restricts(other.endpoints) || restricts(other.keyed_requests) || other.vet || options_of(other).rate_limit;
    if (!decided.verdict.allowed || (unchecked && other.service != route->service)) continue;
    std::erase(ids, others_id);
    co_await put_in(other, others_id);
  }
  if (!keyed) co_return;
  // A compressed reply could not be searched for the key.
  head.set("Accept-Encoding", "identity");
  head.remove("sec-websocket-extensions");
}

}  // namespace cordon::proxy
