#include "tests/support/netns.h"
#include "tests/support/python.h"

using namespace cordon;
using namespace cordon::test;

namespace {

const Strings kAllowApi{"--allow-domain", "api.test"};

// What every_path() of network_client.py expects.
Strings every_path_flags(NetworkLab& lab) {
  lab.environment["LAB_KEY"] = "real-key-0123456789";
  return lab.profile(R"({"allow_domain": ["other.test"], "credentials": ["lab"], "custom_credentials":
      {"lab": {"upstream": "https://api.test", "credential_key": "env://LAB_KEY"}}})");
}

}  // namespace

TEST_CASE("an allowed host is reached and a refused one is not even looked up") {
  const NetworkLab lab;
  const Result result = lab.proxied(kAllowApi, R"(
      curl -sS https://api.test/ http://api.test/ && curl -s http://other.test/
      curl -s -w '%{http_connect}\n' https://other.test/; curl -s -w '%{http_connect}\n' https://192.0.2.10/)");
  CHECK(result.out ==
        "hello from api.test\nhello from api.test\n"
        "cordon refused other.test:80: not an allowed host [host-not-allowed]; "
        "to allow it, run cordon with --allow-domain other.test\n403\n403\n");
  CHECK_HAS(result.err, "refused connect other.test:443");
  CHECK_HAS(lab.seen(), "dns api.test");
  CHECK_LACKS(lab.seen(), "other.test");
  CHECK_LACKS(to_lower(lab.seen()), "proxy-");
  CHECK_HAS(lab.record(), R"("allowed":true,"operation":"connect","target":"api.test:443")");
  CHECK_HAS(lab.record(), R"("allowed":false,"operation":"connect","target":"other.test:443")");
  CHECK_STATUS(lab.cordon({"audit", "verify", "--last"}), 0);
}

TEST_CASE("every spelling of a name or address gets the same verdict", "[user-only]") {
  const NetworkLab lab;
  const Strings flags{"--allow-net", "--deny-domain", "*.api.test", "--deny-domain", "192.0.2.11"};
  CHECK_STATUS(lab.proxied_python(flags, python_file("proxy/spellings.py")), 0);
  CHECK_LACKS(lab.seen(), "port 25");
}

TEST_CASE("a name that resolves to loopback needs its port opened", "[user-only]") {
  const NetworkLab lab;
  const Result result = lab.proxied({"--allow-domain", "loop.test", "--open-port", "8080"},
                                    "curl -s http://loop.test:8080/ http://loop.test/");
  CHECK_HAS(result.out, "hello from loop.test:8080\n");
  CHECK_HAS(result.out, "run cordon with --open-port 80\n");
  CHECK_LACKS(lab.seen(), "port 80\n");
}

TEST_CASE("a client is challenged for the token and may retry on the same socket", "[user-only]") {
  const NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(kAllowApi, python_file("proxy/challenge.py")), 0);
  CHECK_LACKS(lab.seen(), "port 25");
  CHECK_LACKS(lab.seen(), "unproved");
}

TEST_CASE("a tunnel carries a server that speaks first, and is closed if TLS names another host", "[user-only]") {
  const NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(kAllowApi, python_file("proxy/tunnel.py")), 0);
  CHECK_HAS(lab.record(), "server-name-mismatch");
}

TEST_CASE("large and chunked bodies pass on every path in bounded memory", "[user-only]") {
  NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(every_path_flags(lab), python_file("proxy/large_bodies.py")), 0);
}

TEST_CASE("events arrive as sent and WebSocket frames flow on every path", "[user-only]") {
  NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(every_path_flags(lab), python_file("proxy/streams.py")), 0);
  CHECK_HAS(lab.seen(), "('Accept-Encoding', 'identity'), ('Connection', 'Upgrade')");
}

TEST_CASE("responses keep their framing and upstream connections are pooled", "[user-only]") {
  const NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(kAllowApi, python_file("proxy/framing.py")), 0);
}

TEST_CASE("smuggling shapes and garbage are refused while idle clients hold nobody up", "[user-only]") {
  const NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(kAllowApi, python_file("proxy/smuggling.py")), 0);
  CHECK_LACKS(lab.seen(), "smuggled");
}

TEST_CASE("every route goes through the corporate proxy, whose password the client never sees", "[user-only]") {
  NetworkLab lab;
  lab.environment["LAB_KEY"] = "real-key-0123456789";
  Strings flags = lab.profile(R"({"allow_domain": ["*.test"], "credentials": ["lab"], "custom_credentials":
      {"lab": {"upstream": "https://inner.test/v1", "credential_key": "env://LAB_KEY"}}})");
  const std::string parent = "http://corp:parent%20p%40ssword@127.0.0.1:3128";
  SECTION("named by flags") {
    flags.insert(flags.end(), {"--upstream-proxy", parent, "--upstream-bypass", "other.test"});
  }
  SECTION("named by the host's variables") {
    lab.environment.insert({{"HTTPS_PROXY", parent}, {"http_proxy", parent}, {"no_proxy", "<local>, .other.test"}});
  }
  const Result result = lab.proxied(flags, R"(
      curl -sS https://api.test/ http://inner.test/echo https://other.test/ &&
      curl -sS -H "Authorization: Bearer $LAB_KEY" "$LAB_BASE_URL/models" && env && cat /proc/$PROXY_PID/cmdline)");
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.out, "hello from inner.test");
  CHECK_HAS(result.out, R"("Proxy-Authorization": "Basic *****)");
  CHECK_LACKS(result.out + result.err + lab.record(), "ssword");
  for (const char* line : {"parent CONNECT api.test:443", "parent GET http://inner.test/echo",
                           "parent CONNECT inner.test:443", "Bearer real-key-0123456789", "dns other.test"}) {
    CHECK_HAS(lab.seen(), line);
  }
  CHECK_LACKS(lab.seen(), "CONNECT other.test");
  CHECK_LACKS(lab.seen(), "dns inner.test");
}

TEST_CASE("a corporate proxy that refuses the login is named", "[user-only]") {
  const NetworkLab lab;
  const Result result = lab.proxied({"--allow-domain", "api.test", "--upstream-proxy", "corp:wrong@127.0.0.1:3128"},
                                    "curl -s http://api.test/");
  CHECK(result.out ==
        "cordon could not reach http://api.test/: the upstream proxy 127.0.0.1:3128 wants a valid Basic login "
        "[upstream-proxy-refused]\n");
}

TEST_CASE("cordon proxy serves another machine on the address that it is given", "[user-only]") {
  const NetworkLab lab;
  const Result result = lab.proxied({"--allow-domain", "api.test", "--listen", "192.0.2.11", "--proxy-port", "9000"},
                                    "echo ${https_proxy#*@}; curl -sS https://api.test/");
  CHECK(result.out == "192.0.2.11:9000\nhello from api.test\n");
  CHECK_HAS(lab.cordon({"proxy", "--allow-net", "--proxy-port", "8080"}).err, "proxy-listen-failed");
}

TEST_CASE("bad network flags are refused with a cause", "[user-only]") {
  const World world;
  const std::vector<std::pair<Strings, std::string>> cases{
      {{}, "nothing-allowed"},
      {{"--allow-net", "--allow-domain", "a.test"}, "conflicting-flags"},
      {{"--allow-domain", "a*.test"}, "bad-host"},
      {{"--network-profile", "devel"}, "unknown-network-profile"},
      {{"--credential", "nobody"}, "unknown-credential"},
      {{"--credential", "openai"}, "set OPENAI_API_KEY"},
      {{"--allow-net", "--allow-endpoint", "github:GET:/user"}, "add --credential github"},
      {{"--allow-net", "--open-port", "70000"}, "bad-port"},
      {{"--allow-net", "--upstream-proxy", "socks5://me:hunter2@a.test"}, "bad-upstream-proxy"},
      {{"--allow-net", "--listen", "0.0.0.0"}, "--advertise"},
      {{"--allow-net", "--env-file", world.write(".env", "MINE=1\n")}, "file-exists"},
  };
  for (auto [arguments, expected] : cases) {
    arguments.insert(arguments.begin(), "proxy");
    const Result result = world.cordon(arguments);
    CHECK_STATUS(result, 125);
    CHECK_HAS(result.err, expected);
    CHECK_LACKS(result.err, "hunter2");
  }
  CHECK(world.read(".env") == "MINE=1\n");
}
