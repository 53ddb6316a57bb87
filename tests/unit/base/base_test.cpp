#include <fnmatch.h>

#include <random>

#include "base/path.h"
#include "base/wildcard.h"
#include "tests/support/world.h"

namespace cordon::test {

TEST_CASE("containment is by component") {
  CHECK(is_within("/project/a", "/project"));
  CHECK(is_within("/project", "/project"));
  CHECK(is_within("/project", "/"));
  CHECK_FALSE(is_within("/project-secrets", "/project"));
}

TEST_CASE("canonical paths follow dangling symlinks and survive loops") {
  const World world;
  CHECK_STATUS(world.bare("ln -s ../missing/file dangling; ln -s loop loop"), 0);
  CHECK(canonical_path(world.workspace + "/./dangling") == world.home + "/missing/file");
  const CanonicalPath loop = trace_path(world.workspace + "/loop/x");
  CHECK(loop.loops);
  CHECK(loop.path == world.workspace + "/loop/x");
}

TEST_CASE("wildcards agree with fnmatch on random patterns") {
  std::mt19937 random(1);
  const Strings elements{"a", "b", ".", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*"};
  for (int round = 0; round < 20000; ++round) {
    std::string pattern;
    std::string name;
    for (auto n = random() % 6; n > 0; --n) pattern += elements[random() % elements.size()];
    for (auto n = random() % 6; n > 0; --n) name += "abc.*"[random() % 5];
    CAPTURE(pattern, name);
    REQUIRE(wildcard_match(pattern, name) == (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0));
  }
}

TEST_CASE("printable text cannot drive a terminal") {
  CHECK(printable("a\x1b[2J\n\xff\xc2\x9b\xc3\xa9") == "a\\x1b[2J\\x0a\\xff\\xc2\\x9b\xc3\xa9");
  CHECK(shell_word("it's") == "'it'\\''s'");
  CHECK(shell_word("a\nb") == "$'a\\x0ab'");
}

TEST_CASE("removing a tree copes with depth and modes and follows no symlink") {
  const World world;
  const std::string kept = world.write(world.outside + "/kept", "x");
  CHECK_STATUS(world.bare("mkdir -p t/a/b/c/d; touch t/a/b/c/d/f; ln -s ../../../../outside t/a/l; chmod 0 t/a/b"), 0);
  CHECK(remove_tree(world.workspace + "/t"));
  CHECK(world.has(kept));
}

}  // namespace cordon::test
