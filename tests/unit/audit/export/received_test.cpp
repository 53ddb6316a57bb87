#include "audit/export/received.h"

#include <algorithm>
#include <random>

#include <nlohmann/json.hpp>

#include "audit/export/otlp.h"
#include "base/error.h"
#include "base/path.h"
#include "tests/support/world.h"

namespace cordon::test {

TEST_CASE("what a collector received verifies in any order, and never with other events") {
  const std::string id = "20261225-102042-5c5f2130";
  const AuditStore store(source_path("tests/data/audit-v1"));
  const std::string original = read_file(store.events(id), 1 << 20);
  KeyRing keys("");
  keys.pin(PublicKey::load(source_path("tests/data/audit-v1/signer.pub")));
  const auto is_intact = [&](const std::string& text) {
    bool intact = false;
    try {
      verify_received(text, keys, [&](const RunCheck& run, int events) {
        if (run.finding != Finding::intact) return;
        intact = true;
        CHECK(read_file(own_fd_path(events), 1 << 20) == original);
      });
    } catch (const Error& error) {
      CHECK((error.code() == "not-otlp" || error.code() == "no-such-run"));
    }
    return intact;
  };
  auto request = nlohmann::json::parse(next_batch(store, id, {}, {}).value().request);
  auto& records = request["resourceLogs"][0]["scopeLogs"][0]["logRecords"].get_ref<nlohmann::json::array_t&>();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 40; ++round) {
    std::ranges::shuffle(records, random);
    std::string text = request.dump();
    REQUIRE(is_intact(text));
    text[random() % text.size()] = static_cast<char>(random());
    refused += is_intact(text) ? 0 : 1;
  }
  CHECK(refused > 10);
  for (const char* odd : {"1", "[]", R"({"resourceLogs": [3, {"scopeLogs": {"a": {"logRecords": [null, "x"]}}}]})"})
    CHECK_FALSE(is_intact(odd));
  CHECK_FALSE(is_intact(std::string(100'000, '[') + std::string(100'000, ']')));
}

}  // namespace cordon::test
