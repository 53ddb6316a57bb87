#include <sys/socket.h>

#include <mutex>
#include <thread>

#include "base/channel.h"
#include "base/file.h"
#include "policy/build/network_rules.h"
#include "proxy/credentials/secret.h"
#include "proxy/io/socket_address.h"
#include "proxy/proxy.h"
#include "tests/support/catch.h"

using namespace cordon;
using namespace std::chrono_literals;
using namespace std::string_literals;
using proxy::SocketAddress;

namespace {

const IpAddress kLoopback = IpAddress::v4(INADDR_LOOPBACK);

// A loopback socket with a port of its own.
struct Peer {
  Peer() : fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    SocketAddress address = SocketAddress::of({kLoopback, 0});
    REQUIRE(::bind(fd.get(), address.get(), address.length) == 0);
    ::getsockname(fd.get(), address.get(), &address.length);
    port = address.endpoint().port;
  }

  Peer& connect(std::uint16_t to) {
    SocketAddress address = SocketAddress::of({kLoopback, to});
    REQUIRE(::connect(fd.get(), address.get(), address.length) == 0);
    return *this;
  }

  // The first bytes that come back; empty if the other side closes.
  std::string ask(const std::string& request) const {
    write_all(fd.get(), request);
    REQUIRE(wait_readable(fd.get(), 60000));
    std::string reply(4096, '\0');
    reply.resize(static_cast<std::size_t>(std::max<ssize_t>(::read(fd.get(), reply.data(), reply.size()), 0)));
    return reply;
  }

  Fd fd;
  std::uint16_t port = 0;
};

// An origin that lets connections in and never answers, and a policy that has it as a host and as a credential's.
struct Fixture {
  Fixture() {
    REQUIRE(::listen(origin.fd.get(), 64) == 0);
    options.host.variables = {{"LAB_KEY", "real-key-0123456789"}};
    settings.allow_domains = {{target, Origin::own("test")}, {"api.test", Origin::own("test")}};
  }

  void use_credential(const EndpointPolicy& endpoints = {}) {
    settings.credentials = {{"lab", Origin::own("test")}};
    settings.custom_credentials["lab"] = {
        .upstream = "http://" + target, .credential_key = "env://LAB_KEY", .endpoints = endpoints};
  }

  std::unique_ptr<ProxyClient> add_client(bool ask_for_hosts = false) {
    if (!server) server = Proxy::start(options);
    return server->add_client("tool", resolve_network(settings, options.host, ask_for_hosts));
  }

  static std::string request(const ProxyClient& client, const std::string& line) {
    const std::string token = Url::parse(client.environment().at("https_proxy"))->userinfo.substr("cordon:"s.size());
    return line + " HTTP/1.1\r\nProxy-Authorization: Bearer " + token + "\r\n\r\n";
  }

  std::string ask(const std::string& text) const { return Peer().connect(server->port()).ask(text); }

  Peer origin;
  std::string target = "127.0.0.1:" + std::to_string(origin.port);
  ProxyOptions options;
  NetworkSettings settings;
  std::unique_ptr<Proxy> server;
};

}  // namespace

TEST_CASE("a token and a phantom key work for their own client alone, and only while it lives") {
  Fixture fixture;
  const auto plain = fixture.add_client();
  fixture.use_credential({.fallback = Decision::deny});
  auto keyed = fixture.add_client();
  const std::string by_phantom = "GET /lab/x HTTP/1.1\r\nX-Key: " + keyed->environment().at("LAB_KEY") + "\r\n\r\n";
  const std::string by_token = Fixture::request(*keyed, "CONNECT " + fixture.target);
  CHECK_HAS(fixture.ask(by_phantom), "endpoint-not-allowed");
  CHECK_HAS(fixture.ask(Fixture::request(*plain, "GET /lab/x")), "unknown-route");
  Peer tunnel;
  CHECK_HAS(tunnel.connect(fixture.server->port()).ask(by_token), " 200 ");
  keyed.reset();
  CHECK(tunnel.ask("").empty());
  CHECK_HAS(fixture.ask(by_phantom), " 401 ");
  CHECK_HAS(fixture.ask(by_token), " 407 ");
  CHECK_HAS(fixture.ask(Fixture::request(*plain, "CONNECT " + fixture.target)), " 200 ");
}

TEST_CASE("only announced connections are diverted, and the stub answers for allowed names alone") {
  Fixture fixture;
  const auto client = fixture.add_client();
  const IpEndpoint dns{*IpAddress::parse("192.0.2.53"), 53};
  const IpEndpoint synthetic{*IpAddress::parse("198.18.0.1"), 443};
  CHECK((client->diverts(dns) && !client->diverts(synthetic)));
  CHECK((client->diverts({kLoopback, fixture.origin.port}) && !client->diverts({kLoopback, 1})));
  Peer resolver;
  const std::uint16_t port = client->expect(resolver.port, dns);
  const auto query = [](const std::string& label) {
    return "\0\x1a\0\1\1\0\0\1\0\0\0\0\0\0\3"s + label + "\4test\0\0\1\0\1"s;
  };
  CHECK(Peer().connect(port).ask(query("api")).empty());
  CHECK(resolver.connect(port).ask(query("bad")).at(5) == '\x83');
  CHECK(resolver.ask(query("api")).ends_with("\xc6\x12\0\1"s));
  CHECK((client->diverts(synthetic) && !fixture.add_client()->diverts(synthetic)));
}

TEST_CASE("an approver decides on unlisted hosts and marked endpoints without holding up others") {
  Fixture fixture;
  std::mutex mutex;
  Strings asked;
  std::function<void(bool)> pending;
  fixture.options.approver = [&](const ApprovalRequest& request, std::function<void(bool)> answer) {
    const std::lock_guard lock(mutex);
    asked.push_back(request.asker.text() + " " + request.operation.name() + " " + request.target + " " +
                    request.route.backend);
    if (request.kind == ApprovalKind::host) return answer(false);
    pending = std::move(answer);
  };
  fixture.use_credential({.rules = {{Decision::approve, "POST", "/deploy", "", {"ops"}}}});
  const auto client = fixture.add_client(true);
  Peer waiting;
  write_all(waiting.connect(fixture.server->port()).fd.get(), Fixture::request(*client, "POST /lab/deploy"));
  CHECK_HAS(fixture.ask(Fixture::request(*client, "CONNECT new.test:443")), "not approved");
  CHECK(!wait_readable(fixture.origin.fd.get(), 0));
  {
    const std::lock_guard lock(mutex);
    REQUIRE(asked == Strings{"tool POST http://" + fixture.target + "/deploy ops", "tool connect new.test:443 "});
    pending(true);
  }
  Peer upstream;
  upstream.fd.reset(::accept(fixture.origin.fd.get(), nullptr, nullptr));
  CHECK_HAS(upstream.ask(""), "Bearer real-key-0123456789");
}

TEST_CASE("an override field is refused however it is spelt") {
  Fixture fixture;
  fixture.use_credential({.rules = {{Decision::allow, "POST", "/x"}}});
  const auto client = fixture.add_client();
  const std::string start = "POST /lab/x HTTP/1.1\r\nX-Key: " + client->environment().at("LAB_KEY") + "\r\n";
  CHECK_HAS(fixture.ask(start + "X_HTTP_Method_Override: DELETE\r\n\r\n"), "method-override");
  CHECK(!wait_readable(fixture.origin.fd.get(), 0));
}

TEST_CASE("a compressed reply to a keyed request is refused, whichever field says so") {
  Fixture fixture;
  fixture.use_credential();
  const auto client = fixture.add_client();
  Peer asking;
  write_all(asking.connect(fixture.server->port()).fd.get(), Fixture::request(*client, "GET /lab/x"));
  Peer upstream;
  upstream.fd.reset(::accept(fixture.origin.fd.get(), nullptr, nullptr));
  CHECK_HAS(upstream.ask(""), "Accept-Encoding: identity");
  write_all(upstream.fd.get(),
            "HTTP/1.1 200 OK\r\nContent-Encoding: identity\r\nContent-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx");
  CHECK_HAS(asking.ask(""), "compressed-response");
}

TEST_CASE("what is held back from a reply does not tell a right guess at the key from a wrong one") {
  const auto sent_at_once = [](std::string piece) {
    proxy::Scrubber scrubber;
    scrubber.add("real-key-0123456789");
    scrubber.scrub(piece);
    return piece;
  };
  CHECK(sent_at_once("say real-key-0") == "say ");
  CHECK(sent_at_once("say real-key-7") == "say ");
  for (const char* whole : {"data: real\n\n", R"({"say":"real"})"}) CHECK(sent_at_once(whole) == whole);
}

TEST_CASE("slow heads and idle tunnels are closed") {
  Fixture fixture;
  fixture.options.limits.head_time = 300ms;
  fixture.options.limits.idle_time = 600ms;
  const auto client = fixture.add_client();
  Peer tunnel;
  CHECK_HAS(tunnel.connect(fixture.server->port()).ask(Fixture::request(*client, "CONNECT " + fixture.target)),
            " 200 ");
  CHECK_HAS(fixture.ask("GET /slow"), " 408 ");
  CHECK(tunnel.ask("").empty());
}

TEST_CASE("neither strangers nor one greedy client can take every connection") {
  Fixture fixture;
  fixture.options.limits.connections = 8;
  const auto greedy = fixture.add_client();
  const auto modest = fixture.add_client();
  std::vector<Peer> strangers(20);
  for (Peer& stranger : strangers) stranger.connect(fixture.server->port());
  std::vector<Peer> tunnels(10);  // the refused ones stay open too
  for (Peer& tunnel : tunnels) {
    const std::string reply =
        tunnel.connect(fixture.server->port()).ask(Fixture::request(*greedy, "CONNECT " + fixture.target));
    CHECK_HAS(reply, &tunnel >= &tunnels[6] ? "too-many-connections" : " 200 ");
  }
  CHECK_HAS(fixture.ask(Fixture::request(*modest, "CONNECT " + fixture.target)), " 200 ");
}
