#include "proxy/credentials/logins.h"

#include <random>

#include <nlohmann/json.hpp>

#include "policy/build/network_rules.h"
#include "policy/rules/agent_settings.h"
#include "policy/rules/braces.h"
#include "proxy/credentials/credential.h"
#include "proxy/credentials/sigv4.h"
#include "supervisor/acp.h"
#include "tests/support/catch.h"

using namespace cordon;
using namespace cordon::proxy;

namespace {

std::string jumble(std::mt19937& random, const Strings& pieces) {
  std::string text;
  for (auto count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
  return text;
}

}  // namespace

TEST_CASE("signatures match those of AWS's published test suite") {
  const auto signature = [](const char* method, const char* target) {
    Head request{.method = method, .target = target, .fields = {{"Host", "example.amazonaws.com"}}};
    sign_again(request, "", "AKIDEXAMPLE wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", {"", "us-east-1", "service"},
               1440938160);
    return request.get("authorization");
  };
  CHECK(
      signature("GET", "/") ==
      "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, SignedHeaders=host;x-amz-date, "
      "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31");
  CHECK_HAS(signature("POST", "/"), "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b");
  CHECK_HAS(signature("GET", "/?Param2=value2&Param1=value1"),
            "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500");
}

TEST_CASE("a phantom keeps a key's public part, and is found whole") {
  for (const std::string start : {"", "sk-ant-oat01-", "ghp_", "eyJhbGciOiJSUzI1NiJ9.eyJleHAiOjF9."}) {
    const std::string phantom = new_phantom_key(start + "s3cret");
    CHECK(phantom.starts_with(start + "cordon-phantom-"));
    CHECK(without_phantom_keys("Bearer " + phantom + ", x") == "Bearer PHANTOM, x");
  }
  CHECK(new_phantom_key("eyJhbGciOiJub25lIn0.eyJleHAiOjF9.").starts_with("cordon-phantom-"));
}

TEST_CASE("a key is only ever put where a login is read") {
  std::mt19937 random(18);
  const std::string phantom = new_phantom_key();
  const Strings pieces{phantom, "key=", "q=", "&", "?", "Bearer ", "Basic ", ", ", "x", "%", ";", "="};
  const CredentialRoute route{.field = "x-api-key", .own_account_only = true};
  for (int round = 0; round < 3000; ++round) {
    Head request{.target = "/" + jumble(random, pieces),
                 .fields = {{"X-Note", jumble(random, pieces)}, {"Authorization", jumble(random, pieces)}}};
    Strings sent;
    const bool swapped = swap_phantom(request, phantom, "REAL!", route, sent);
    REQUIRE(swapped == contains(join(logins_in(request, route), " "), "REAL"));
    REQUIRE(!contains(request.get("x-note"), "REAL"));
    REQUIRE(!contains(request.target.substr(0, request.target.find('?')), "REAL"));
  }
}

TEST_CASE("a token message that is written afresh reads back the same") {
  std::mt19937 random(18);
  const Strings pieces{"{", "}", "\"a\":", "\"t\"", "{\"a\":\"t\"}", ",", "a=", "b=", "&", "%41", "%", "+", "[", "1"};
  int parsed = 0;
  for (int round = 0; round < 5000; ++round) {
    const char* type = round % 2 == 0 ? kFormType : kJsonType;
    const auto message = TokenMessage::parse(jumble(random, pieces), type);
    if (!message) continue;
    ++parsed;
    const auto again = TokenMessage::parse(message->text(), type);
    REQUIRE((again && again->text() == message->text() && again->get("a") == message->get("a")));
  }
  CHECK(parsed > 100);
  CHECK(!TokenMessage::parse("a=1&a=2", kFormType));
  CHECK(!TokenMessage::parse("{\"a\":" + std::string(100000, '[') + std::string(100000, ']') + "}", ""));
}

TEST_CASE("no line of an agent's reaches the editor as a request to act") {
  std::mt19937 random(18);
  const Strings members{R"("method":"session/update",)",
                        R"("method":"fs/write_text_file",)",
                        R"("Method":"terminal/create",)",
                        R"("m\u0065thod":"terminal/create",)",
                        R"("method":7,)",
                        R"("id":1,)",
                        R"("result":{},)",
                        "\r"};
  int passed = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::string line = acp_for_editor("{" + jumble(random, members) + R"("jsonrpc":"2.0"})").for_editor;
    passed += line.empty() ? 0 : 1;
    REQUIRE((!contains(line, "fs/") && !contains(line, "terminal/") && !contains(line, "\r")));
  }
  CHECK(passed > 100);
}

TEST_CASE("a rate limit lets a burst pass, then delays, then refuses") {
  RateLimiter limiter({.per_minute = 60, .burst = 2, .longest_wait = std::chrono::seconds(1)});
  const Clock::time_point now = Clock::now();
  for (const int seconds : {0, 0, 1})
    CHECK(limiter.take_turn(now) == std::optional<Clock::duration>(std::chrono::seconds(seconds)));
  CHECK(!limiter.take_turn(now));
  CHECK(limiter.take_turn(now + std::chrono::seconds(3)) == std::optional(Clock::duration::zero()));
}

TEST_CASE("braces alternate, and a rule that holds back takes the wider reading") {
  CHECK(expand_braces("a{b,{c,}}d")->size() == 4);
  CHECK(expand_braces("a{b") == Strings{"a{b"});
  CHECK(!expand_braces("{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b}"));
  const auto decide = [](Decision kind, const char* glob, const Strings& path) {
    return decide_endpoint({.rules = {{kind, "*", glob}}}, "DELETE", path, 0).decision;
  };
  CHECK(decide(Decision::deny, "/repos/*/*/{keys,hooks}", {"repos", "a", "b", "hooks"}) == Decision::deny);
  CHECK(decide(Decision::deny, "/repos/*", {"repos", "a", "b"}) == Decision::deny);
  CHECK(decide(Decision::deny, "/repos/*", {"user"}) == Decision::allow);
  CHECK(decide(Decision::allow, "/repos/*", {"repos", "a", "b"}) == Decision::deny);
  CHECK(decide(Decision::approve, "/repos/*", {"repos", "a", "b"}) == Decision::approve);
}

TEST_CASE("no list of hosts covers one that anyone can rent") {
  for (const std::string& name : network_profile_names()) {
    const NetworkPolicy policy = resolve_network({.network_profiles = {{name, {}}}}, {}, false);
    for (const char* host :
         {"ec2-203-0-113-7.compute-1.amazonaws.com", "rented.s3.amazonaws.com", "rented.storage.googleapis.com",
          "rented.openai.azure.com", "rented.githubusercontent.com"}) {
      CHECK(!host_verdict(policy, host, 443).allowed);
    }
  }
  const auto policy =
      resolve_network({.network_profiles = {{"enterprise", {}}}},
                      {.variables = {{"AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com/"}}}, false);
  for (const char* host :
       {"bedrock-runtime.eu-west-3.amazonaws.com", "europe-west4-aiplatform.googleapis.com", "mine.openai.azure.com",
        "repo.yarnpkg.com", "plugins-artifacts.gradle.org", "github-cloud.githubusercontent.com"}) {
    CHECK(host_verdict(policy, host, 443).allowed);
  }
  const NetworkPolicy any = resolve_network({.allow_domains = {{"*", {}}}}, {}, false);
  for (const char* address : {"fd00:a9fe:a9fe::1", "fd00:42::42"})
    CHECK(host_verdict(any, address, 80).rule == Rule::forbidden_address);
}

TEST_CASE("an agent's model and theme are harmless, and nothing else is") {
  const std::string before = R"({"hooks": {"a": 1}, "model": "x"})";
  CHECK(!object_to_agent_settings(before, R"({"model": "opus[1m]", "ui": {"theme": "dark"}, "hooks": {"a": 1}})"));
  CHECK(!object_to_agent_settings("", R"({"model": "opus"})"));
  for (const char* after :
       {R"({"model": "x"})", R"({"hooks": {"a": 2}})", R"({"hooks": {"a": 1}, "model": {"command": "x"}})",
        R"({"hooks": {"a": 1}, "theme": "../x"})", "[]", "{", ""}) {
    CHECK(object_to_agent_settings(before, after));
  }
  CHECK(object_to_agent_settings("{}", R"({"model": 5})"));
  CHECK(object_to_agent_settings("{}", "{} // new"));
  const std::string commented = "\xef\xbb\xbf{ // mine\r\n\"a\": 1";
  CHECK(!object_to_agent_settings(commented + "}", commented + R"(, "ui": {"theme": "Ayu Light"}})"));
  CHECK(object_to_agent_settings(commented + "}", "{ // mine\r\"a\": 1\n}"));
}
