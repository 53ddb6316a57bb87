#include "proxy/server/token_requests.h"

#include <algorithm>

#include "proxy/credentials/token_message.h"

namespace cordon::proxy {
namespace {

using Role = RouteOptions::Role;

// Another path of a token host may issue tokens too. An API host's replies are streams, and cannot be held.
const CredentialRoute* token_route_of_host(const Outgoing& request) {
  const CredentialRoute* found = nullptr;
  for (const CredentialRoute& route : request.connection.policy().routes) {
    if (!route_serves(route, request.url.server)) continue;
    if (options_of(route).role != Role::login_tokens) return nullptr;
    found = &route;
  }
  return found;
}

HttpRequest whole_request(const Outgoing& request) {
  HttpRequest whole{.method = request.head.method, .url = request.url, .largest_reply = kLargestTokenMessage};
  for (const Field& field : request.head.fields) {
    if (!same_name(field.name, "accept-encoding") && !same_name(field.name, "content-encoding"))
      whole.fields.emplace_back(field.name, field.value);
  }
  return whole;
}

Task<HttpReply> pass_on(Outgoing& request) {
  Services& services = request.connection.services;
  HttpRequest whole = whole_request(request);
  whole.body = request.body;
  const UpstreamRequest route{.policy = &request.connection.policy(),
                              .server = request.url.server,
                              .trust = request.url.tls ? request.connection.client()->trust.get() : nullptr};
  co_return co_await services.upstreams.ask(route, whole);
}

Task<HttpReply> exchange_tokens(Outgoing& request, const TokenEndpoint& endpoint) {
  const auto message = TokenMessage::parse(request.body, request.head.get("content-type"));
  if (!message) throw Refusal(kBadRequest, Rule::malformed_request, "a request for tokens is one JSON object or form");
  request.head.set("Content-Type", message->content_type());
  const HttpRequest whole = whole_request(request);
  co_return co_await request.credential->login->exchange(request.connection.services.loop, endpoint, whole, *message);
}

// The tokens that take the place of the user's own are the user's too.
Task<HttpReply> follow_refresh(Outgoing& request) {
  KnownLogins& known = request.connection.client()->known_logins;
  const auto message = TokenMessage::parse(request.body, request.head.get("content-type"));
  const bool is_own = message && request.url.target == request.route->upstream.target &&
                      message->get("grant_type") == "refresh_token" && !message->get("refresh_token").empty() &&
                      known.has(message->get("refresh_token"));
  if (is_own) {
    request.head.set("Content-Type", message->content_type());
    request.replace_body(message->text());
  }
  const HttpReply reply = co_await pass_on(request);
  const auto answer =
      is_own && reply.status == 200 ? TokenMessage::parse(reply.body, reply.content_type) : std::nullopt;
  for (const char* name : {"access_token", "refresh_token"}) {
    if (answer) known.add_words_of(answer->get(name));
  }
  co_return reply;
}

Task<HttpReply> pass_on_without_tokens(Outgoing& request, const LoginProvider& provider) {
  const HttpReply reply = co_await pass_on(request);
  const auto answer = TokenMessage::parse(reply.body, reply.content_type);
  for (const TokenEndpoint& endpoint : provider.token_endpoints) {
    const auto is_there = [&](const std::string& name) { return answer && !answer->get(name).empty(); };
    if (std::ranges::any_of(endpoint.response_fields, is_there))
      throw Refusal(kForbidden, Rule::token_in_reply,
                    "its reply holds a token, and it is not among the token_endpoints");
  }
  co_return reply;
}

Task<HttpReply> reply_to(Outgoing& request) {
  const Role role = request.route != nullptr ? options_of(*request.route).role : Role::key;
  if (role == Role::known_refresh) return follow_refresh(request);
  if (role != Role::login_tokens)
    return pass_on_without_tokens(request, *options_of(*token_route_of_host(request)).login);
  const LoginProvider& provider = request.credential->login->provider();
  for (const TokenEndpoint& endpoint : provider.token_endpoints) {
    if (request.head.method == "POST" && endpoint.url.server == request.url.server &&
        endpoint.url.target == request.url.target)
      return exchange_tokens(request, endpoint);
  }
  return pass_on_without_tokens(request, provider);
}

}  // namespace

bool concerns_tokens(const Outgoing& request) {
  if (request.head.method == "GET" || request.head.method == "HEAD") return false;
  const Role role = request.route != nullptr ? options_of(*request.route).role : Role::key;
  return role == Role::login_tokens || role == Role::known_refresh || token_route_of_host(request) != nullptr;
}

Task<bool> serve_token_request(Outgoing& request, const Verdict& verdict) {
  Connection& connection = request.connection;
  co_await request.read_whole_body(kLargestTokenMessage);
  const HttpReply reply = co_await reply_to(request);
  if (!reply.failure.empty()) throw Refusal(kBadGateway, Rule::no_response, reply.failure);
  connection.record_allowed(verdict);
  const bool persists = request.reader.keep_alive();
  Head head{.status = reply.status};
  if (!reply.content_type.empty()) head.set("Content-Type", reply.content_type);
  head.set("Content-Length", std::to_string(reply.body.size()));
  head.set("Connection", persists ? "keep-alive" : "close");
  const std::string text = head.serialise() + reply.body;
  connection.can_answer = false;
  const bool written = co_await connection.stream.write(text);
  co_return written&& persists;
}

}  // namespace cordon::proxy
