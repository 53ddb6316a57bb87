#include "supervisor/traps/resolver.h"

#include <map>
#include <random>

#include "tests/support/world.h"
#include "tests/unit/supervisor/traps/fake_caller.h"

namespace cordon::test {
namespace {

std::string random_path(std::mt19937& random, const std::string& top) {
  constexpr std::array kNames{"a", "b", "c", "a", "b", "c", ".", ".."};
  const std::array<std::string, 2> starts{top + "/", "/"};
  std::string path = random() % 5 == 0 ? starts.at(random() % 2) : "";
  for (auto left = 1 + random() % 4; left > 0; --left) {
    path += kNames.at(random() % kNames.size());
    if (left > 1 || random() % 6 == 0) path += random() % 8 == 0 ? "//" : "/";
  }
  return path;
}

void grow_tree(std::mt19937& random, const std::string& top, const std::string& directory, int depth) {
  make_directories(directory);
  for (const char* name : {"a", "b", "c"}) {
    const std::string path = join_path(directory, name);
    const auto kind = random() % 8;
    if (kind < 4 && depth > 0) grow_tree(random, top, path, depth - 1);
    if (kind == 4) replace_file(path, "");
    if (kind > 4) REQUIRE(::symlink(random_path(random, top).c_str(), path.c_str()) == 0);
  }
}

TEST_CASE("the resolver reaches what openat2 reaches, in random trees") {
  const World world;
  std::mt19937 random(1);
  std::map<std::string, int> outcomes;
  for (int tree = 0; tree < 60; ++tree) {
    const std::string top = world.workspace + "/" + std::to_string(tree);
    grow_tree(random, top, top, 3);
    const Fd directory = open_path(top, O_PATH);
    for (int round = 0; round < 300; ++round) {
      const std::string path = random_path(random, top);
      const bool follow = random() % 2 == 0;
      const std::uint64_t flags = kResolveFlags.at(random() % kResolveFlags.size());
      const std::string expected = reached_by_kernel(directory.get(), path, follow, flags);
      const std::string got = reached_by_resolver(directory.get(), path, follow, flags);
      if (got != expected) FAIL(top << " " << path << " " << follow << " " << flags << ": " << got << ", " << expected);
      ++outcomes[expected.starts_with('/') ? "found" : expected];
    }
  }
  CHECK(outcomes["found"] > 2000);
  for (const int error : {ENOENT, ENOTDIR, ELOOP, EXDEV}) CHECK(outcomes[std::to_string(error)] > 100);
}

TEST_CASE("the resolver follows the caller's own links in procfs, and no outsider's") {
  const World world;
  const std::string path = world.write("file", "x");
  const Fd file = open_path(path, O_RDONLY);
  FakeCaller caller;
  const auto follow = [&](const std::string& name) {
    return resolve(caller, ::getpid(), AT_FDCWD, name, LastLink::follow);
  };
  REQUIRE(::unlink(path.c_str()) == 0);
  const Resolved own = follow("/proc/self/fd/" + std::to_string(file.get()));
  CHECK(own.path == path);
  CHECK(own.through_proc);
  CHECK(follow("/proc/" + std::to_string(::getppid()) + "/cwd").error == EACCES);
}

}  // namespace
}  // namespace cordon::test
