#include "base/quantity.h"

#include "tests/support/catch.h"

using namespace cordon;

TEST_CASE("sizes and times are read as people write them") {
  CHECK(parse_size("512M") == 512U << 20);
  CHECK(parse_size("1.5GiB") == 3U << 29);
  CHECK(parse_size("4096") == 4096U);
  CHECK(parse_duration("1h30m") == std::chrono::seconds(5400));
  CHECK_FALSE(parse_duration("1h30"));
  CHECK(parse_age("0d") == std::chrono::seconds(0));
  CHECK(parse_age("1d12h") == std::chrono::hours(36));
  CHECK(parse_age("99999d") == std::chrono::days(36500));
  CHECK_FALSE(parse_age("2026"));
  CHECK_FALSE(parse_duration("500ms"));
  CHECK(parse_duration("2h") == std::chrono::seconds(7200));
  for (const char* bad : {"", "0", "-1", "1x", "m", "nan", "inf", "1e9", "1 G", "99999999999999999999"}) {
    CHECK_FALSE(parse_size(bad));
    CHECK_FALSE(parse_duration(bad));
  }
}
