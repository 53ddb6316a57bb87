#include "proxy/server/serve.h"

#include <algorithm>

#include "base/error.h"
#include "proxy/server/forward.h"

namespace cordon::proxy {
namespace {

constexpr auto kLingerTime = std::chrono::seconds(2);
constexpr int kMostChallenges = 4;

// Passes over the empty lines that may precede a request (RFC 9112, section 2.2).
Task<bool> await_first_byte(Stream& stream) {
  for (;;) {
    stream.inbox.erase(0, stream.inbox.find_first_not_of("\r\n"));
    if (!stream.inbox.empty()) co_return true;
    const bool more = co_await stream.fill();
    if (!more) co_return false;
  }
}

// Closing with input unread would reset the connection, and the client could lose the answer.
Task<bool> drain(Stream& stream) {
  co_await stream.finish_writing();
  for (bool more = true; more; stream.inbox.clear()) {
    more = co_await stream.fill();
  }
  co_return true;
}

ClientPointer client_by_token(const Connection& connection, const Head& request) {
  const std::string login = login_in(request.get("proxy-authorization"));
  return connection.services.clients.by_token(login.substr(login.find(':') + 1));
}

bool is_own_address(const Services& services, const Url& url) {
  const Host& host = url.server.host;
  return !url.tls && url.server.port == services.port && (host.is_local() || host == services.options.advertised);
}

// `target` is /SERVICE/REST. Either the service's phantom key or the proxy's token shows who is asking.
Task<bool> serve_base_url(Connection& connection, HttpReader& request, const std::string& target) {
  const std::size_t end = std::min(target.find_first_of("/?", 1), target.size());
  const std::string service = target.substr(1, end - 1);
  connection.attempt.operation = Operation::request(request.head().method);
  connection.attempt.target = "/" + service;
  ClientPointer client = connection.services.clients.by_phantom_key(service, phantom_ids_in(request.head()));
  if (!client) client = client_by_token(connection, request.head());
  if (!client)
    throw Refusal(401, Rule::no_phantom_key, "it carries neither this route's phantom key nor the proxy's token");
  connection.belongs_to(client);

  const auto& routes = connection.policy().routes;
  const auto route = std::ranges::find(routes, service, &CredentialRoute::service);
  if (route == routes.end()) throw Refusal(404, Rule::unknown_route, "no credential of that name is in use");
  // Clients differ on whether a base URL includes the API's version.
  const std::string rest = target.substr(end);
  const std::string& implied = options_of(*route).implied_prefix;
  const bool lacks_prefix =
      !implied.empty() && !rest.starts_with(implied) && !rest.starts_with("/api/") && rest.size() > 1;
  const auto url = Url::parse(route->upstream.origin() + route->base_path() + (lacks_prefix ? implied : "") + rest);
  if (!url) throw Refusal(kBadRequest, Rule::malformed_request, "its target is not a path");
  co_await connection.admit_host(url->server);
  co_return co_await forward(connection, request, *url, &*route);
}

Task<> serve_connect(Connection& connection, const HttpReader& request, const std::string& authority) {
  connection.attempt.operation = Operation::connect;
  connection.attempt.target = authority.substr(authority.rfind('@') + 1);
  const auto server = HostPort::parse(authority, 0);
  if (!server) throw Refusal(kBadRequest, Rule::bad_host, "not a valid host and port");
  if (!request.done()) throw Refusal(kBadRequest, Rule::ambiguous_framing, "a CONNECT request has no body");
  co_await serve_tunnel(connection, *server, server->host.address.has_value());
}

Task<bool> serve_absolute(Connection& connection, HttpReader& request, const std::optional<Url>& url) {
  if (!url || !url->userinfo.empty()) throw Refusal(kBadRequest, Rule::bad_host, "its target is not a plain http URL");
  describe_request(connection, request.head(), *url);
  co_await connection.admit_host(url->server);
  if (url->tls && !connection.client()->trust) {
    throw Refusal(kBadRequest, Rule::connect_needed, "an https URL is reached by CONNECT");
  }
  co_return co_await forward(connection, request, *url, nullptr);
}

// True if the client may try again on this connection, as git and Java do.
Task<bool> challenge(Connection& connection, HttpReader& request, bool last_chance) {
  const Refusal refusal(407, Rule::no_token, "the proxy's token is missing or wrong; it is in $https_proxy");
  connection.attempt.operation = Operation::request(request.head().method);
  if (request.head().count("proxy-authorization") > 0) connection.record_refused(refusal);
  const bool keep_open = request.done() && request.keep_alive() && !last_chance;
  co_await connection.answer(refusal, keep_open);
  co_return keep_open;
}

}  // namespace

Task<bool> next_request(Connection& connection, HttpReader& request, bool is_first) {
  Loop& loop = connection.services.loop;
  const ProxyLimits& limits = connection.limits();
  connection.can_answer = true;
  const auto patience = is_first || !connection.client() ? limits.head_time : limits.keep_alive_time;
  auto waiting = loop.within(patience, await_first_byte(connection.stream));
  const std::optional<bool> begun = co_await waiting;
  if (begun != true) co_return false;
  auto reading = loop.within(limits.head_time, read_head(connection.stream, request));
  const std::optional<bool> whole = co_await reading;
  if (!whole) throw Refusal(408, Rule::head_too_slow, "its head did not arrive in time");
  co_return *whole;
}

Task<> serve_proxy_port(Connection& connection) {
  int challenges = 0;
  for (bool is_first = true, more = true; more; is_first = false) {
    connection.attempt = Attempt();
    HttpReader request(HttpReader::Kind::request, connection.limits().request_head_bytes);
    const bool arrived = co_await next_request(connection, request, is_first);
    if (!arrived) co_return;
    const Head& head = request.head();
    const bool is_connect = head.method == "CONNECT";
    const std::optional<Url> url = Url::parse(head.target);
    if (!is_connect && (head.target.starts_with('/') || (url && is_own_address(connection.services, *url)))) {
      const std::string& target = url ? url->target : head.target;
      more = co_await serve_base_url(connection, request, target);
      continue;
    }
    const ClientPointer client = client_by_token(connection, head);
    if (!client) {
      more = co_await challenge(connection, request, ++challenges >= kMostChallenges);
      continue;
    }
    challenges = 0;
    connection.belongs_to(client);
    if (is_connect) co_return co_await serve_connect(connection, request, head.target);
    more = co_await serve_absolute(connection, request, url);
  }
}

Task<> run_to_end(Connection& connection, Task<> serving) {
  std::optional<Refusal> refusal;
  try {
    Task<> running = std::move(serving);
    co_await running;
  } catch (const Refusal& thrown) {
    refusal = thrown;
  } catch (const Error& error) {
    const bool of_key = error.code() == "secret-unavailable" || error.code() == "helper-failed";
    refusal.emplace(kBadGateway, of_key ? Rule::key_unavailable : Rule::proxy_failed,
                    error.what() + (error.remedy().empty() ? "" : "; " + error.remedy()));
  } catch (const std::exception& error) {
    refusal.emplace(kBadGateway, Rule::proxy_failed, error.what());
  }
  if (refusal) {
    connection.record_refused(*refusal);
    if (connection.can_answer) co_await connection.answer(*refusal, false);
  }
  if (connection.stream.broken_off()) co_return;
  auto lingering = connection.services.loop.within(kLingerTime, drain(connection.stream));
  co_await lingering;
}

}  // namespace cordon::proxy
