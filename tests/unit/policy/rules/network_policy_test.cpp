#include <random>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "policy/build/network_report.h"
#include "policy/build/network_rules.h"
#include "policy/rules/endpoint.h"
#include "policy/rules/environment.h"
#include "policy/rules/network.h"
#include "tests/support/catch.h"

using namespace cordon;

namespace {

SourcedList sourced(const Strings& values) {
  SourcedList list;
  for (const std::string& value : values) list.push_back({value, Origin::own("test")});
  return list;
}

NetworkPolicy resolve(const NetworkSettings& settings, const Environment& variables = {}) {
  return resolve_network(settings, {.variables = variables, .cwd = "/nowhere", .home = "/nowhere/home"}, false);
}

NetworkPolicy listing(const Strings& allowed, const Strings& denied = {}) {
  return resolve({.allow_domains = sourced(allowed), .deny_domains = sourced(denied)});
}

std::string rule_for(const NetworkPolicy& policy, const std::string& host, std::uint16_t port = 443) {
  return rule_name(host_verdict(policy, host, port).rule);
}

}  // namespace

TEST_CASE("a host has one normal spelling") {
  const Environment spellings{{"API.Example.TEST.", "api.example.test"},
                              {"Bücher.test", "xn--bcher-kva.test"},
                              {"ａｐｉ。test", "api.test"},
                              {"_srv.a-b.test", "_srv.a-b.test"},
                              {"0x7f.1", "127.0.0.1"},
                              {"2130706433", "127.0.0.1"},
                              {"0177.0.0.01.", "127.0.0.1"},
                              {"１２７.０.０.１", "127.0.0.1"},
                              {"[::FFFF:7f00:1]", "127.0.0.1"},
                              {"2001:DB8:0::1", "2001:db8::1"}};
  for (const auto& [spelling, normal] : spellings) CHECK(Host::parse(spelling).value_or(Host{}).name == normal);
  for (const std::string& bad : Strings{"", ".", "a..test", "a.test..", "a b", "a/b", "a@b", "a%2etest", "1.2.3.4.5",
                                        "a.1", "256.1.1.1", "fe80::1%lo", "[a.test]", "\xff.test", "a／b.test",
                                        std::string("a\0b", 3), std::string(64, 'a'), std::string(5000, 'a')}) {
    INFO(bad);
    CHECK(!Host::parse(bad));
  }
}

TEST_CASE("normalising a host or URL twice changes nothing") {
  const Strings pieces{"a", "Z", ".", "0x", "7", "255", ":", "::", "[", "]", "é", "ß", "。", "-", "@", "/", "?", "%41"};
  std::mt19937 random(4);
  int parsed = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text;
    for (auto count = random() % 7; count > 0; --count) text += pieces[random() % pieces.size()];
    const auto url = Url::parse("http://" + text);
    if (!url) continue;
    ++parsed;
    const auto again = Url::parse(url->origin() + url->target);
    if (!again || again->server != url->server || again->target != url->target) FAIL(text);
  }
  CHECK(parsed > 1000);
}

TEST_CASE("host rules match by label, port and block, and deny wins") {
  const auto policy = listing({"*.a.test", "b.test:8443", "https://c.test", "10.1.0.0/17"}, {"bad.a.test", "10.1.2.3"});
  for (const char* host : {"x.a.test", "X.y.A.test.", "c.test", "10.1.127.9"})
    CHECK(rule_for(policy, host) == "host-allowed");
  for (const char* host : {"a.test", "xa.test", "x.a.test.evil.test", "b.test", "10.1.128.0"}) {
    CHECK(rule_for(policy, host) == "host-not-allowed");
  }
  CHECK(rule_for(policy, "b.test", 8443) == "host-allowed");
  CHECK(host_verdict(policy, "c.test", 80).fix.text() == "--allow-domain c.test:80");
  CHECK(rule_for(policy, "BAD.a.test.") == "host-denied");
  CHECK(rule_for(policy, "0xa010203") == "host-denied");
  CHECK(name_verdict(policy, Host{"b.test"}).allowed);
  CHECK(!name_verdict(policy, Host{"bad.a.test"}).allowed);
  CHECK(rule_for(listing({}), "a.test") == "network-off");
  for (const char* bad : {"", "a.*", "*a.test", "ftp://a.test", "a.test:0", "10.0.0.0/33", "a.test/x?y", "u@a.test"}) {
    CHECK_THROWS_AS(listing({bad}), Error);
  }
}

TEST_CASE("no policy opens a link-local or metadata address") {
  const auto policy = listing({"*", "169.254.169.254:80"});
  for (const char* host :
       {"169.254.169.254", "0xa9fea9fe", "169.254.43518", "[::ffff:169.254.169.254]", "fe80::1", "64:ff9b::a9fe:a9fe",
        "2002:a9fe:a9fe::", "fd00:ec2::254", "100.100.100.200", "168.63.129.16", "Metadata.Google.Internal."}) {
    const Verdict verdict = host_verdict(policy, host, 80);
    CHECK((verdict.rule == Rule::forbidden_address && !verdict.allowed && !verdict.approvable && !verdict.fix));
  }
  const HostPort server{Host{"a.test"}, 80};
  CHECK(!address_verdict(policy, server, *IpAddress::parse("169.254.169.254")).allowed);
  CHECK(address_verdict(policy, server, *IpAddress::parse("169.255.0.1")).allowed);
}

TEST_CASE("loopback opens only where its port is named") {
  const auto policy = listing({"*", "localhost", "localhost:3000", "a.test:4000"});
  for (const char* host : {"localhost", "127.0.0.1", "::1"}) {
    CHECK(host_verdict(policy, host, 3000).allowed);
    CHECK(host_verdict(policy, host, 3001).fix.text() == "--open-port 3001");
  }
  for (const char* address : {"127.0.0.1", "127.8.8.8", "::1", "0.0.0.0", "::"}) {
    CHECK(address_verdict(policy, {Host{"a.test"}, 4000}, *IpAddress::parse(address)).rule == Rule::host_loopback);
  }
}

TEST_CASE("the network mode follows from what is named") {
  CHECK(resolve({}).mode == NetworkMode::off);
  CHECK(resolve({.block = false}).mode == NetworkMode::open);
  CHECK(!resolve({.block = false}, {{"https_proxy", "socks5://corp.test:1080"}}).needs_proxy());
  CHECK(resolve({.block = false}, {{"https_proxy", "http://me:pw@corp.test:3128"}}).needs_proxy());
  CHECK(resolve({.block = false, .upstream = {"corp.test:3128"}}).needs_proxy());
  CHECK(resolve({.block = false, .deny_domains = sourced({"a.test"})}).mode == NetworkMode::proxied);
  CHECK(resolve({.block = true, .allow_domains = sourced({"a.test"})}).mode == NetworkMode::off);
  CHECK(resolve_network({}, {}, true).needs_proxy());
  for (const std::string& name : network_profile_names()) {
    const auto policy = resolve({.network_profiles = sourced({name})});
    CHECK(host_verdict(policy, "packages.npmjs.org", 443).allowed ==
          (name != "minimal" && name != "go" && name != "gradle"));
  }
}

TEST_CASE("an optional credential follows the key and base URL that the user has") {
  const NetworkSettings settings{.network_profiles = sourced({"claude-code"}),
                                 .optional_credentials = sourced({"anthropic"})};
  CHECK(resolve(settings).routes.empty());
  const auto keyless = resolve(settings, {{"ANTHROPIC_BASE_URL", "http://127.0.0.1:4000"}});
  CHECK(host_verdict(keyless, "127.0.0.1", 4000).allowed);
  const auto keyed = resolve(settings, {{"ANTHROPIC_API_KEY", "made-up"},
                                        {"ANTHROPIC_BASE_URL", "https://gw.test/llm/"},
                                        {"https_proxy", "http://me:hunter2@corp.test:3128"}});
  REQUIRE(keyed.routes.size() == 1);
  CHECK(keyed.routes[0].base_path() == "/llm");
  CHECK(!is_inspected(keyed, {Host{"api.anthropic.com"}, 443}));
  CHECK_HAS(join(keyed.secret_variables, " "), "ANTHROPIC_API_KEY");
  CHECK_HAS(join(keyed.secret_variables, " "), "https_proxy");
  CHECK_LACKS(network_json(keyed).dump() + network_summary(keyed), "hunter2");
}

TEST_CASE("a key is forwarded only by its own name, and only if no route holds it") {
  const Environment variables{{"ANTHROPIC_API_KEY", "made-up"}, {"ANTHROPIC_AUTH_TOKEN", "another"}};
  const auto passed = [&](std::optional<bool> block, const Strings& forward) {
    const auto policy = resolve({.block = block, .optional_credentials = sourced({"anthropic"})}, variables);
    return filter_environment(variables, {.forward = forward}, policy).passed;
  };
  CHECK(passed(true, {"ANTHROPIC_API_KEY"}) == Environment{{"ANTHROPIC_API_KEY", "made-up"}});
  CHECK((passed(true, {}).empty() && passed(true, {"ANTHROPIC_*"}).empty()));
  CHECK(passed(std::nullopt, {"ANTHROPIC_API_KEY"}).empty());
  CHECK(passed(std::nullopt, {"ANTHROPIC_AUTH_TOKEN"}).empty());
}

TEST_CASE("a URL glob may be limited to one method") {
  const auto policy = listing({"GET https://a.test/x/**", "* https://b.test/", "https://c.test/"}, {"PUT c.test/**"});
  const auto rule = [&](const char* method, const char* url) {
    return rule_name(request_verdict(policy, method, *Url::parse(url)).verdict.rule);
  };
  CHECK(rule("GET", "https://a.test/x/1") == "path-allowed");
  CHECK(rule("POST", "https://a.test/x/1") == "path-not-allowed");
  CHECK(rule("POST", "https://b.test/") == "path-allowed");
  CHECK(rule("POST", "https://b.test/x") == "path-not-allowed");
  CHECK(rule("GET", "https://c.test/x") == "host-allowed");
  CHECK(rule("put", "https://c.test/x") == "host-denied");
  for (const char* text : {"GET a.test", "a.test b.test/x", "GET  a.test/x"}) CHECK_THROWS_AS(listing({text}), Error);
}

TEST_CASE("path globs match by segment") {
  const auto matches = [](const char* glob, const char* path) {
    return path_matches(glob, *path_segments(path), false);
  };
  CHECK((matches("/a/*/c", "/a/b/c/") && !matches("/a/*/c", "/a/b/b/c") && !matches("/a/*", "/a")));
  CHECK((matches("/a/**", "/a") && matches("/**/c/**/e", "/c/c/d/e") && !matches("/a/**", "/ab")));
  CHECK((matches("/v*/x.json", "/v2/%78.json") && matches("/", "/") && !matches("/", "/a")));
  for (const char* path :
       {"a", "/a//b", "/./a", "/%2e%2E", "/a%2fb", "/a%5cb", "/a;b", "/%252e", "/%00", "/%", "/%c0%ae"}) {
    CHECK(!path_segments(path));
  }
  CHECK((may_climb("/a/%252e%252e%2fb") && may_climb("/a/..;/b") && !may_climb("/group%2Fproject/a..b")));
}

TEST_CASE("among endpoint rules deny beats approve beats allow") {
  EndpointPolicy policy{
      .rules = {{Decision::allow, "GET", "/**"}, {Decision::approve, "*", "/a/**"}, {Decision::deny, "get", "/a/b"}}};
  CHECK(decide_endpoint(policy, "GET", {"x"}, 0).decision == Decision::allow);
  CHECK(decide_endpoint(policy, "GET", {"a"}, 0).decision == Decision::approve);
  CHECK(decide_endpoint(policy, "GET", {"v1", "A", "b"}, 1).decision == Decision::deny);
  CHECK(decide_endpoint(policy, "PUT", {"x"}, 0).decision == Decision::deny);
  policy.fallback = Decision::approve;
  CHECK(decide_endpoint(policy, "PUT", {"x"}, 0).decision == Decision::approve);
}
