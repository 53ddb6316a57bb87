#include <sys/utsname.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "policy/rules/sockets.h"
#include "proxy/dns/dns.h"
#include "proxy/server/forward.h"
#include "proxy/server/serve.h"
#include "proxy/tls/hello.h"

namespace cordon::proxy {
namespace {

using HelloState = TlsHello::State;

// How long a client that gave only an address gets to say which of that address's names it means.
constexpr auto kTimeToSpeakFirst = std::chrono::milliseconds(300);

// Leaves the bytes in the inbox. The result is incomplete only if the stream ended.
Task<TlsHello> peek_hello(Stream& stream) {
  for (;;) {
    TlsHello hello = read_tls_hello(stream.inbox);
    if (hello.state != HelloState::incomplete) co_return hello;
    const bool more = co_await stream.fill();
    if (!more) co_return hello;
  }
}

// A shared front end routes by the server name, so a name of the client's choosing would reach any of its tenants.
void check_hello(const NetworkPolicy& policy, const TlsHello& hello, const HostPort& server, bool by_address) {
  if (hello.state == HelloState::malformed)
    throw Refusal(kForbidden, Rule::bad_tls_hello, "its TLS hello is malformed");
  if (hello.server_name.empty()) return;
  if (const auto name = Host::parse(hello.server_name)) {
    const HostPort named{*name, server.port};
    if (named == server) return;
    if (by_address && host_verdict(policy, named).allowed &&
        is_inspected(policy, named) == is_inspected(policy, server)) {
      return;
    }
  }
  throw Refusal(kForbidden, Rule::server_name_mismatch,
                "its TLS hello names another server, " + hello.server_name.substr(0, 255));
}

Task<bool> check_then_pump(Connection& connection, Stream& upstream, const HostPort& server, bool by_address) {
  const TlsHello hello = co_await peek_hello(connection.stream);
  check_hello(connection.policy(), hello, server, by_address);
  if (hello.state == HelloState::incomplete && connection.stream.inbox.size() > 1) co_return false;
  co_return co_await pump(connection.stream, upstream, connection.services.pipes);
}

Task<> confirm_tunnel(Connection& connection) {
  if (std::exchange(connection.can_answer, false)) {
    co_await connection.stream.write("HTTP/1.1 200 Connection established\r\n\r\n");
  }
}

Task<> intercept_tls(Connection& connection, const Host& host) {
  const auto& authority = connection.client()->authority;
  if (!authority) throw Refusal(kForbidden, Rule::tls_unexpected, "this upstream is set up for plain HTTP");
  auto handshake = connection.services.loop.within(connection.limits().head_time,
                                                   connection.stream.start_tls(authority->server_session(host)));
  const std::optional<std::string> failure = co_await handshake;
  if (!failure) throw Refusal(408, Rule::head_too_slow, "its TLS handshake did not end in time");
  if (contains(*failure, "no application protocol")) {
    throw Refusal(505, Rule::http2_unsupported,
                  "the client speaks only HTTP/2, and a host with path rules or a credential needs HTTP/1.1");
  }
  if (!failure->empty()) {
    throw Refusal(kBadRequest, Rule::interception_failed,
                  "TLS with the client failed (" + *failure + "); it has to trust the CA in $SSL_CERT_FILE");
  }
}

Url inspected_url(const Head& request, const HostPort& server, bool tls) {
  const std::string origin = Url{.tls = tls, .server = server}.origin();
  const auto url = Url::parse(request.target.starts_with('/') ? origin + request.target : request.target);
  if (!url || !url->userinfo.empty()) throw Refusal(kBadRequest, Rule::malformed_request, "its target is not a path");
  const auto named = request.count("host") == 0 ? server : HostPort::parse(request.get("host"), server.port);
  const bool same_server = named == server || (named && named->host.is_local() && server.host.is_local());
  if (url->origin() != origin || !same_server) {
    throw Refusal(421, Rule::host_mismatch, "the request names another host than the connection does");
  }
  return *url;
}

Task<> serve_inspected(Connection& connection, const HostPort& server, bool by_address) {
  auto peeking = connection.services.loop.within(connection.limits().head_time, peek_hello(connection.stream));
  const std::optional<TlsHello> hello = co_await peeking;
  if (!hello || hello->state == HelloState::incomplete) co_return;
  check_hello(connection.policy(), *hello, server, by_address && server.host.is_local());
  const bool tls = hello->state == HelloState::complete;
  const Host certified = Host::parse(hello->server_name).value_or(server.host);
  if (tls) co_await intercept_tls(connection, certified);
  const Attempt tunnel = connection.attempt;
  for (bool more = true; more;) {
    connection.attempt = tunnel;
    HttpReader request(HttpReader::Kind::request, connection.limits().request_head_bytes);
    const bool arrived = co_await next_request(connection, request, false);
    if (!arrived) co_return;
    const Url url = inspected_url(request.head(), server, tls);
    more = co_await forward(connection, request, url, nullptr);
  }
}

// The name in a TLS hello or an HTTP request, if the client opens with one. Leaves the bytes in the inbox.
Task<std::string> peek_server_name(Connection& connection) {
  const TlsHello hello = co_await peek_hello(connection.stream);
  if (hello.state != HelloState::not_tls) co_return hello.server_name;
  try {
    std::string bytes = connection.stream.inbox;
    HttpReader request(HttpReader::Kind::request, connection.limits().request_head_bytes);
    request.take_head(bytes);
    co_return request.head().get("host");
  } catch (const Refusal&) {
    co_return std::string();  // some other protocol
  }
}

// Programs look this up to learn about the machine, not to reach it.
bool is_own_host_name(const Host& host) {
  utsname system{};
  return ::uname(&system) == 0 && Host::parse(system.nodename) == host;
}

// Nothing is looked up: an allowed name gets a made-up address, and is resolved when a connection to that arrives.
std::string answer_query(Connection& connection, const DnsQuery& query) {
  const auto host = Host::parse(query.name);
  if (!host || host->address) return dns_reply(query, DnsStatus::no_such_name, std::nullopt);
  const Verdict verdict = name_verdict(connection.policy(), *host);
  const bool exists = verdict.allowed || host->is_local() || (verdict.approvable && connection.policy().ask_for_hosts);
  if (!query.wants_ipv4) return dns_reply(query, exists ? DnsStatus::found : DnsStatus::no_such_name, std::nullopt);
  connection.attempt = {Operation::resolve, host->name, HostPort{*host, kDnsPort}};
  if (!exists) {
    if (!is_own_host_name(*host)) connection.record_refused(Refusal(verdict));
    return dns_reply(query, DnsStatus::no_such_name, std::nullopt);
  }
  if (verdict.allowed) connection.record_allowed(verdict);
  const auto address = host->is_local() ? IpAddress::parse("127.0.0.1") : connection.client()->names.address_for(*host);
  return dns_reply(query, address ? DnsStatus::found : DnsStatus::server_failure, address);
}

// Empty at the end of the stream, or if what comes is not a query.
Task<std::optional<DnsQuery>> read_query(Stream& stream) {
  for (;;) {
    ByteReader reader(stream.inbox);
    const std::size_t length = reader.number(2);
    const std::string_view message = reader.bytes(length);
    if (length > kLongestDnsQuery) co_return std::nullopt;
    if (!reader.overran()) {
      std::optional<DnsQuery> query = parse_dns_query(message);
      stream.inbox.erase(0, length + 2);
      co_return query;
    }
    const bool more = co_await stream.fill();
    if (!more) co_return std::nullopt;
  }
}

Task<> serve_dns(Connection& connection) {
  for (;;) {
    auto reading = connection.services.loop.within(connection.limits().head_time, read_query(connection.stream));
    const auto query = co_await reading;
    if (!query || !*query) co_return;
    const std::string reply = answer_query(connection, **query);
    const bool written = co_await connection.stream.write(reply);
    if (!written) co_return;
    co_await connection.stream.note_traffic();
  }
}

}  // namespace

Task<> serve_tunnel(Connection& connection, const HostPort& server, bool by_address) {
  connection.attempt.operation = Operation::connect;
  connection.attempt.target = server.text();
  const Verdict verdict = co_await connection.admit_host(server);
  if (is_inspected(connection.policy(), server)) {
    connection.record_allowed(verdict);
    co_await confirm_tunnel(connection);
    co_return co_await serve_inspected(connection, server, by_address);
  }
  UpstreamRequest request;
  request.policy = &connection.policy();
  request.server = server;
  const Upstream upstream = co_await connection.services.upstreams.connect(request);
  connection.record_allowed(verdict, &upstream);
  co_await confirm_tunnel(connection);
  // The server's side flows from the start, since in ssh, SMTP and MySQL it speaks first.
  Task<bool> outward = check_then_pump(connection, *upstream.stream, server, by_address);
  Task<bool> inward = pump(*upstream.stream, connection.stream, connection.services.pipes);
  co_await relay(outward, inward);
}

Task<> serve_diverted(Connection& connection, const IpEndpoint& destination) {
  if (destination.port == kDnsPort) co_return co_await serve_dns(connection);
  std::vector<HostPort> servers = connection.client()->servers_behind(destination);
  if (servers.empty()) servers.push_back({Host::of(destination.address), destination.port});
  auto chosen = servers.begin();
  if (servers.size() > 1) {
    auto peeking = connection.services.loop.within(kTimeToSpeakFirst, peek_server_name(connection));
    const std::optional<std::string> name = co_await peeking;
    chosen = std::ranges::find(servers, HostPort::parse(name.value_or(""), destination.port).value_or(servers.back()));
    if (chosen == servers.end()) chosen = servers.begin();
  }
  co_await serve_tunnel(connection, *chosen, chosen->host.address || chosen->host.is_local());
}

}  // namespace cordon::proxy
