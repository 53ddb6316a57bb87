#include "policy/profile/document.h"

#include "base/error.h"
#include "tests/support/catch.h"

namespace cordon::test {

TEST_CASE("UTF-16 of either order reads as UTF-8 does, and a lone surrogate matters only outside comments") {
  const bool big_endian = GENERATE(false, true);
  const auto text_in = [&](const std::u16string& units) {
    std::string bytes;
    for (const char16_t unit : u"\uFEFF" + units) {
      for (const int shift : {big_endian ? 8 : 0, big_endian ? 0 : 8}) bytes += static_cast<char>(unit >> shift);
    }
    return parse_document(bytes, std::make_shared<Source>()).text;
  };
  CHECK(text_in(u"\"a\u00e9\u20ac\U0001F600\"") == "a\u00e9\u20ac\U0001F600");
  for (const char16_t lone : {u'\xD800', u'\xDC00'}) {
    CHECK_THROWS_AS(text_in(std::u16string{u'"', lone, u'"'}), Error);
    CHECK(text_in(std::u16string(u"//") + lone + u"\n\"a\" //" + lone) == "a");
  }
}

}  // namespace cordon::test
