#include "supervisor/export/collector.h"

#include "base/error.h"
#include "tests/support/catch.h"

using namespace cordon;
using namespace std::chrono_literals;

TEST_CASE("a collector's answer is retried only where OTLP says so") {
  using enum Delivery::Outcome;
  const auto now = std::chrono::system_clock::from_time_t(1'700'000'000);
  for (const int status : {429, 502, 503, 504}) CHECK(read_delivery({status}, now).outcome == retry);
  for (const int status : {302, 400, 401, 413, 500}) CHECK(read_delivery({status}, now).outcome == rejected);
  CHECK(read_delivery({.failure = "refused"}, now).outcome == retry);
  CHECK(read_delivery({.status = 429, .retry_after = "7"}, now).retry_after == 7s);
  CHECK(read_delivery({.status = 503, .retry_after = "Tue, 14 Nov 2023 22:14:20 GMT"}, now).retry_after == 60s);
  CHECK(read_delivery({200, R"({"partialSuccess": {}})"}, now).cause.empty());
  const Delivery partial =
      read_delivery({200, R"({"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": "old"}})"}, now);
  CHECK((partial.outcome == accepted && partial.cause == "it dropped 2 records: old"));
}

TEST_CASE("the standard variables choose the collector") {
  const auto target = [](const Environment& variables) {
    const Url url =
        resolve_collector({.endpoint = "https://file.test/"}, {.variables = variables, .cwd = "/", .home = "/"}).url;
    return url.origin() + url.target;
  };
  CHECK(target({}) == "https://file.test/v1/logs");
  CHECK(target({{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://a.test:4318/base"}}) == "http://a.test:4318/base/v1/logs");
  CHECK(target({{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://a.test"},
                {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "http://b.test/in"}}) == "http://b.test/in");
  const Environment grpc{{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://a.test"}, {"OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"}};
  CHECK(target(grpc) == "https://file.test/v1/logs");
  CHECK_THROWS_AS(resolve_collector({}, {.variables = grpc, .cwd = "/", .home = "/"}), Error);
  CHECK_THROWS_AS(target({{"OTEL_EXPORTER_OTLP_HEADERS", "a=b%0D%0Ac: d"}}), Error);
}
