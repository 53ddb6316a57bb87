// Real toolchains in a developer's HOME, against a company's registry. The cases are in tests/data/toolchains/check.py.
#include <fmt/format.h>

#include "base/path.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

// `needs` are programs, or paths beneath the directory where scripts/test installs the toolchains.
void check_toolchain(const std::string& name, const Strings& needs) {
  const std::string tools(parent_path(stage_dir()));
  for (const std::string& each : needs) {
    if (!contains(each, "/")) need_program(each);
    if (contains(each, "/") && !exists(join_path(tools, each)))
      skip((each.starts_with("node-tools") ? "no tool from npm: " : "no tool from conda-forge: ") + each);
  }
  for (const char* program : {"python3", "openssl", "curl"}) need_program(program);
  const World world;
  // Java takes the home directory from here.
  enter_network_namespace({{"passwd", fmt::format("dev:*:{}:{}::{}:/bin/sh\n", ::geteuid(), ::getegid(), world.home)},
                           {"hosts", "127.0.0.1 localhost\n"},
                           {"resolv.conf", "nameserver 192.0.2.53\n"},
                           {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"}});
  const auto check =
      world.start({"python3", "-B", source_path("tests/data/toolchains/check.py"), name, world.outside, tools});
  // It may take longer than Process waits; CTest's limit ends a hang.
  const auto await = [&](const std::string& line) {
    while (!eventually([&] { return contains(check->output().out, line) || !is_running(check->pid()); })) {
    }
    return is_running(check->pid());
  };
  if (await("refuse namespaces\n")) {
    REQUIRE(write_all(open_path("/proc/sys/user/max_user_namespaces", O_WRONLY).get(), "0"));
    check->send("\n");
  }
  await("FAILED");
  CHECK_STATUS(check->wait(), 0);
}

}  // namespace

TEST_CASE("a login reads the user's own registry and nothing else") {
  check_toolchain("logins", {});
}

TEST_CASE("npm keeps its settings and cannot publish", "[user-only]") {
  check_toolchain("npm", {"npm"});
}

TEST_CASE("pnpm works on both sides of one node_modules", "[user-only]") {
  check_toolchain("pnpm", {"node-tools/node_modules/pnpm"});
}

TEST_CASE("bun installs from a private scope", "[user-only]") {
  check_toolchain("bun", {"node-tools/node_modules/bun"});
}

TEST_CASE("uv installs and runs tools and cannot publish", "[user-only]") {
  check_toolchain("uv", {"toolchains/bin/uv"});
}

TEST_CASE("Go keeps GOPRIVATE and uses what the host has downloaded", "[user-only]") {
  check_toolchain("go_downloads", {"toolchains/bin/go"});
}

TEST_CASE("Playwright and Puppeteer find the host's browsers", "[user-only]") {
  check_toolchain("browsers", {"node-tools/node_modules/puppeteer"});
}

TEST_CASE("vite starts with a masked .env", "[user-only]") {
  check_toolchain("vite", {"node-tools/node_modules/vite"});
}

TEST_CASE("a masked key works through its route", "[user-only]") {
  check_toolchain("masked_key", {});
}

TEST_CASE("pip installs from a private index", "[user-only][slow]") {
  check_toolchain("pip", {});
}

TEST_CASE("Yarn 1 installs from a private scope", "[user-only][slow]") {
  check_toolchain("yarn_classic", {"node-tools/node_modules/yarn"});
}

TEST_CASE("Yarn finds what the host installed and cannot publish", "[user-only][slow]") {
  check_toolchain("yarn", {"node-tools/node_modules/berry"});
}

TEST_CASE("poetry installs from a private source", "[user-only][slow]") {
  check_toolchain("poetry", {"poetry"});
}

TEST_CASE("Go builds and tests with private modules", "[user-only][slow]") {
  check_toolchain("go", {"toolchains/bin/go"});
}

TEST_CASE("cargo builds and tests with private crates and cannot yank", "[user-only][slow]") {
  check_toolchain("cargo", {"slow-toolchains/bin/cargo"});
}

TEST_CASE("Maven builds and tests through a private mirror", "[user-only][slow]") {
  check_toolchain("maven", {"mvn"});
}

TEST_CASE("Gradle builds with an init script and the host's cache", "[user-only][slow]") {
  check_toolchain("gradle", {"java", "slow-toolchains/bin/gradle"});
}

TEST_CASE("dotnet builds from a private feed and cannot push", "[user-only][slow]") {
  check_toolchain("dotnet", {"slow-toolchains/lib/dotnet"});
}

}  // namespace cordon::test
