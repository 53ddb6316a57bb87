#include "supervisor/terminal/keys.h"

#include "tests/support/catch.h"

using namespace cordon;

TEST_CASE("the detach key works in each keyboard protocol and can be sent through") {
  for (const char* keys : {"\035d", "\x1b[93;5ud", "\x1b[27;5;93~d", "\x1b[93;5u\x1b[93;5:3ud"})
    CHECK(DetachKey().filter(keys).detach);
  CHECK(DetachKey().filter("d\035\035d\035x\x1b").passed == "d\035d\035x\x1b");
}

TEST_CASE("an answer is only what is typed while it is awaited") {
  AnswerLine line;
  CHECK(line.feed("y\r\x1bP", false).passed == "y\r\x1bP");
  CHECK_FALSE(line.feed("y\r\x1b\\", true).line);
  CHECK(line.feed("y\x7fn\x1b[1;1R\ry\r", true).line == "n");
  CHECK(line.feed("y\x03", true).line == "");
}
