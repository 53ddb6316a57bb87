#include "supervisor/run_log.h"

#include <algorithm>
#include <cstring>

#include "tests/support/catch.h"

namespace cordon::test {
namespace {

// Changes two words of `text` so that libstdc++'s std::hash stays the same, whatever whole words come before it.
std::string murmur_twin(std::string text) {
  constexpr std::uint64_t kFactor = 0xc6a4a7935bd1e995;
  constexpr std::uint64_t kInverse = 0x5f7a0ea7e59b19bd;
  static_assert(kFactor * kInverse == 1);
  const auto mix = [](std::uint64_t word, std::uint64_t by) { return ((word * by) ^ ((word * by) >> 47U)) * by; };
  for (const std::size_t at : {0U, 8U}) {
    std::uint64_t word = 0;
    std::memcpy(&word, &text[at], sizeof word);
    word = mix(mix(word, kFactor) ^ (std::uint64_t{1} << 63U), kInverse);
    std::memcpy(&text[at], &word, sizeof word);
  }
  return text;
}

}  // namespace

TEST_CASE("a change is not taken for an earlier one whose path was made to hash alike") {
  const std::string path = "/project/nested/.git/hooks/pre-commit";
  const std::string twin = murmur_twin(path);
  REQUIRE(twin != path);
  REQUIRE(std::hash<std::string>{}("sixteen of salt." + twin) == std::hash<std::string>{}("sixteen of salt." + path));
  SeenSet seen(10);
  CHECK((seen.insert(twin) && seen.insert(path) && !seen.insert(path)));
}

TEST_CASE("a seen set remembers up to its limit, and then starts again") {
  SeenSet seen(5000);
  int fresh = 0;
  for (int number = 0; number < 2 * 4999; ++number) fresh += seen.insert(std::to_string(number % 4999)) ? 1 : 0;
  CHECK(fresh == 4999);
  CHECK(seen.insert("the last"));
  CHECK(seen.insert("0"));
  CHECK_FALSE(seen.insert("0"));
}

}  // namespace cordon::test
