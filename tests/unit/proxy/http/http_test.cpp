#include "proxy/http/http.h"
#include <random>
#include "base/text.h"
#include "tests/support/catch.h"

using namespace cordon;
using namespace cordon::proxy;

TEST_CASE("a chunked body is the same however it arrives") {
  const std::string wire =
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5;x=y\r\nhello\r\n4\r\n\r\n\r\n\r\n0\r\nLate: "
      "1\r\n\r\nNEXT";
  std::mt19937 random(9112);
  for (unsigned round = 0; round < 2000; ++round) {
    HttpReader reader(HttpReader::Kind::request, 1024);
    std::string inbox;
    std::string body;
    bool has_head = false;
    for (std::size_t at = 0, size = 0; at < wire.size(); at += size) {
      size = 1 + random() % (1 + round % 40);
      inbox += wire.substr(at, size);
      has_head = has_head || reader.take_head(inbox);
      if (has_head) body += reader.take_body(inbox);
    }
    if (!reader.done() || body != "hello\r\n\r\n" || inbox != "NEXT" || reader.head().count("late") > 0) FAIL(round);
  }
}
