// What the supervisor does for a sandbox, outside Landlock and the proxy, stays under the managed policy too.
#include "tests/support/live_shell.h"
#include "tests/support/own_etc.h"

namespace cordon::test {

TEST_CASE("no copy, mask or file from above gives away a managed path", "[user-only]") {
  const ManagedWorld world;
  world.write(world.home + "/.npmrc", "registry=https://npm.corp.test/\n//npm.corp.test/:_authToken=made-up-token\n");
  world.write(world.home + "/NOTES.md", "from above\n");
  world.write(".env", "PORT=3000\n");
  const std::string profile =
      world.write("p.json", R"({"extends": "node-dev", "filesystem": {"read_above": ["NOTES.md"]}})");
  const auto read_all = [&] { return world.run({"-p", profile, "--mask", ".env"}, "cat ~/.npmrc ../NOTES.md .env"); };
  const auto reaches_registry = [&] {
    return world.cordon({"why", "-p", profile, "--host", "https://npm.corp.test/left-pad"}).out.starts_with("allowed");
  };
  const std::string open = read_all().out;
  for (const char* piece : {"npm.corp.test", "from above", "PORT="}) CHECK_HAS(open, piece);
  CHECK(reaches_registry());
  const std::string hiding = world.write("hiding.json", R"({"filesystem": {"deny": ["~/.npmrc"]}})");
  CHECK_HAS(world.cordon({"audit", "verify", "--last", "--require", hiding}).out,
            "access to " + world.home + "/.npmrc");

  world.manage(R"({"network": {"allow_domain": ["*.npmjs.org"]}})");
  CHECK_FALSE(reaches_registry());
  world.manage(R"({"forbid": ["tool_config"]})");
  CHECK_LACKS(read_all().out, "npm.corp.test");
  world.manage(R"({"filesystem": {"deny": ["~/.npmrc", "~/NOTES.md", ".env"]}})");
  const Result closed = read_all();
  CHECK(closed.out.empty());
  for (const char* name : {".npmrc", "NOTES.md", ".env"})
    CHECK_HAS(closed.err, std::string(name) + ": Permission denied");
}

TEST_CASE("a shielded login's store obeys a managed protection", "[user-only]") {
  const ManagedWorld world;
  const std::string login = R"({"claudeAiOauth":{"accessToken":"made-up-a","refreshToken":"made-up-r"}})";
  const std::string store = world.write(world.home + "/.claude/.credentials.json", login);
  const auto overwrite = [&] {
    return world.run({"-p", "claude", "--shield-login"},
                     "f=" + store + R"(; text=$(sed '1s/{/{"note":1,/' $f); echo "$text"; echo "$text" > $f)");
  };
  CHECK_STATUS(overwrite(), 0);
  CHECK(world.read(store) != login);
  world.write(store, login);
  world.manage(R"({"filesystem": {"protect": ["~/.claude"]}})");
  const Result result = overwrite();
  CHECK_HAS(result.out, "accessToken");
  CHECK_HAS(result.err, "Permission denied");
  CHECK(world.read(store) == login);
}

TEST_CASE("a change to a managed path is refused, and never held for review", "[user-only]") {
  const ManagedWorld world;
  world.init_git();
  const std::string script = "git config core.pager less";
  const std::string harmless = "git config user.name Other";
  CHECK_STATUS(world.run({}, harmless + " && git config --unset user.name"), 0);
  const std::string before = world.read(".git/config");
  world.manage(R"({"filesystem": {"protect": [".git/config"]}})");
  for (const std::string& change : {script, harmless}) CHECK_HAS(world.run({}, change).err, "Permission denied");
  CHECK_LACKS(world.cordon({"review", "--json"}).out, "config");
  CHECK(world.read(".git/config") == before);
}

TEST_CASE("pushing, fetching and signing can be forbidden", "[user-only]") {
  const ManagedWorld world;
  world.init_git();
  const auto rights = [&](const Strings& flags) {
    Strings argv{"policy", "resolve", "--json", "-p", "claude"};
    argv.insert(argv.end(), flags.begin(), flags.end());
    return world.cordon(argv);
  };
  for (const char* feature : {"git_push", "git_fetch", "git_signing"})
    CHECK_HAS(rights({"--git-push=main"}).out, std::string("feature ") + feature);
  world.manage(R"({"forbid": ["git_push", "git_fetch", "git_signing"]})");
  CHECK_HAS(rights({"--git-push=main"}).err, "does not allow git_push");
  const Result trimmed = rights({});
  CHECK_STATUS(trimmed, 0);
  CHECK_LACKS(trimmed.out, "feature git_");
  CHECK_HAS(world.run({"-p", "claude"}, "true").err, "the managed policy switches off git_signing, git_fetch");
  const LiveShell shell(world, {"-p", "claude"});
  CHECK_HAS(world.cordon({"allow", "--git-push=main"}).err, "does not allow git_push");
}

}  // namespace cordon::test
