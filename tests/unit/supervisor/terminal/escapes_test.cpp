#include "supervisor/terminal/escapes.h"

#include <random>

#include "base/text.h"
#include "tests/support/catch.h"

using namespace cordon;

TEST_CASE("the scanner loses nothing and plain text is safe however the bytes are cut") {
  const Strings pieces{"\x1b", "[",        "]",    "P", "\\", "?",  "1049",
                       "25",   "h",        "l",    ";", "\a", "\r", "\n",
                       "é",    "\xc2\x9b", "\x18", ">", "u",  "x",  std::string(3000, '1')};
  std::mt19937 random(8);
  for (int round = 0; round < 500; ++round) {
    std::string input;
    for (int i = 0; i < 30; ++i) input += pieces[random() % pieces.size()];
    std::string seen;
    std::string plain;
    EscapeScanner scanner;
    PlainText converter;
    ScreenModes modes;
    for (std::size_t at = 0, length = 0; at < input.size(); at += length) {
      length = 1 + random() % 300;
      const std::string piece = input.substr(at, length);
      scanner.feed(piece, [&](std::string_view bytes, bool) { seen += bytes; });
      plain += converter.convert(piece);
      modes.observe(piece);
    }
    REQUIRE(seen + scanner.unfinished() == input);
    REQUIRE(plain == PlainText().convert(input));
    std::erase(plain, '\n');
    REQUIRE(printable(plain) == plain);
    modes.observe(modes.undo());
    REQUIRE(modes.undo().empty());
  }
}

TEST_CASE("modes are undone and redone") {
  ScreenModes modes;
  modes.observe("\x1b[?1049;2004h\x1b[?25l\x1b[>1u\x1b[>4;2m\x1b=\x1b[3");
  ScreenModes copy;
  copy.observe(modes.redo());
  CHECK(copy.on_alternate_screen());
  CHECK(copy.undo() == modes.undo());
  CHECK(modes.redo().ends_with("\x1b[3"));
  copy.observe(modes.undo());
  CHECK(copy.redo().empty());
}
