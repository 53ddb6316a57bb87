#include <random>

#include "policy/build/managed.h"
#include "tests/support/catch.h"

namespace cordon::test {

TEST_CASE("a damaged managed policy is read, or refused with its line") {
  const std::string whole = R"({"message": "Ask.", "modes": ["read_only"], "waive": [], "forbid": ["approvals"],
 "filesystem": {"deny": ["~/a", "*.pem"], "protect": ["$WORKDIR/x"], "writable": ["/home/$USER/*"], "unix_sockets": ["@a"]},
 "network": {"allow_domain": ["*.a.test:443", "10.0.0.0/8"], "deny_domain": ["b.test"], "open_port": [80, [3000, 3999]]},
 "audit": {"sign_key": "/k", "otlp": {"endpoint": "https://c.test", "headers": {"a": "b"}}}})";
  const Account account{"/home/a", "a", "7", "/work"};
  const Ceiling ceiling = read_ceiling("policy.json", whole, account, false);
  CHECK_FALSE(above_ceiling(&ceiling, {Right::Kind::write, "/home/a/b"}));
  for (const char* right :
       {"write /home/a", "read /work/x/y.pem", "open_port 2999-3001", "host x.a.test", "unrecorded"})
    CHECK(above_ceiling(&ceiling, Right::parse(right).value()));
  const std::string_view bytes = "\"[]{},:*?$~/.\\@ 09a";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string text = whole;
    text[random() % text.size()] = bytes[random() % bytes.size()];
    try {
      accepted += static_cast<int>(read_ceiling("policy.json", text, account, false).files.size());
    } catch (const Error& error) {
      CAPTURE(text, error.what());
      REQUIRE((error.code() == "managed-policy-invalid" && std::string(error.what()).starts_with("policy.json:")));
    }
  }
  CHECK((accepted > 50 && accepted < 950));
}

}  // namespace cordon::test
