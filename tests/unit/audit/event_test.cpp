#include "audit/event.h"
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <random>
#include "audit/chain.h"
#include "audit/encoding.h"
#include "audit/redact.h"
#include "base/base64.h"
#include "tests/support/catch.h"

namespace cordon::test {

TEST_CASE("secrets are redacted and the rest is kept") {
  const auto line = [](const Strings& argv) { return join(redact_argv(argv), " "); };
  CHECK(line({"x", "--api-key", "hunter2", "--token=a b", "next"}) == "x --api-key [redacted] --token=[redacted] next");
  CHECK(line({"curl", "-H", "Authorization: Bearer abc", "-u", "me:pw"}) ==
        "curl -H Authorization: [redacted] -u me:[redacted]");
  CHECK(line({"DB_PASSWORD='a b' run --secret x; curl -H \"X-Api-Key: k\" -d '{\"apiKey\": \"k\"}'"}) ==
        "DB_PASSWORD='[redacted]' run --secret [redacted]; curl -H \"X-Api-Key: [redacted]\" -d '{\"apiKey\": "
        "\"[redacted]\"}'");
  CHECK(redact_text("https://me:p@ss@h.test/a?q=1&access_token=t#sig=s") ==
        "https://[redacted]@h.test/a?q=1&access_token=[redacted]#sig=[redacted]");
  CHECK(line({"curl -d \"{\\\"password\\\":\\\"pw\\\"}\""}) == "curl -d \"{\\\"password\\\":\\\"[redacted]\\\"}\"");
  CHECK(line({"eval \"API_KEY=\\\"k\\\" run\""}) == "eval \"API_KEY=\\\"[redacted]\\\" run\"");
  CHECK(line({"post({'password': 'pw'})"}) == "post({'password': '[redacted]'})");
  CHECK(line({"if x == 'password': go()"}) == "if x == 'password': go()");
  CHECK(line({"x --token  t --secret \\\n  s y"}) == "x --token  [redacted] --secret \\\n  [redacted] y");
  CHECK(redact_url("/v1?key=abc&page=2") == "/v1?key=[redacted]&page=2");
  CHECK(redact_text("a ghp_" + std::string(36, 'x') + " b") == "a ghp_[redacted] b");
  const Strings harmless{"git",
                         "--author=Al",
                         "--max-tokens",
                         "9",
                         "--token-file",
                         "/a",
                         "--no-auth",
                         "b",
                         "-u",
                         "origin",
                         "ssh://git@h.test/r",
                         "npm_config_registry_url=x",
                         "/src/task-runner-for-everything-2",
                         "--key",
                         "3",
                         "hf_model_2024_checkpoint.bin"};
  CHECK(redact_argv(harmless) == harmless);
}

TEST_CASE("any bytes make one line of JSON, and come back whole") {
  std::mt19937 random(2);
  const Strings pieces{"\"",
                       "\\",
                       "\n",
                       "\xff",
                       "\xc3\xa9",
                       "://",
                       "@",
                       "?token=",
                       "&",
                       "--password",
                       " ",
                       ":",
                       "=",
                       "'",
                       "-u",
                       "sk-ant-0123456789abcdefgh",
                       "a",
                       std::string(1, '\0'),
                       "eyJ0123456789abcdefgh."};
  for (int round = 0; round < 3000; ++round) {
    std::string bytes;
    for (auto count = random() % 10; count > 0; --count) bytes += pieces[random() % pieces.size()];
    REQUIRE(bytes_from_json(nlohmann::ordered_json::parse(quote_bytes(bytes))) == bytes);
    REQUIRE(from_base64(to_base64(bytes)) == bytes);
    const std::string line =
        Chain().next_line(Event("x").argv("a", {bytes, bytes}).url("u", bytes).json("j", quote_bytes(bytes)));
    INFO(line);
    REQUIRE(line.find('\n') == line.size() - 1);
    REQUIRE(parse_object(line).is_object());
  }
  CHECK(parse_object("{\"a\":" + std::string(100000, '[') + std::string(100000, ']') + "}").is_null());
}

TEST_CASE("an event keeps typed fields, and is written in their order") {
  Event event("x");
  event.text("t", "a\"\n").number("n", -1).flag("f", false).list("l", {"a", "\xff"}).list("e", {}).json("j", "");
  CHECK(*event.find<std::int64_t>("n") == -1);
  CHECK(event.find<bool>("n") == nullptr);
  std::string line;
  event.append_members(line);
  CHECK(line == R"("type":"x","t":"a\"\n","n":-1,"f":false,"l":["a",{"hex":"ff"}],"e":[],"j":null)");
  CHECK(event.remove("n").find<std::int64_t>("n") == nullptr);
}

}  // namespace cordon::test
