#include <nlohmann/json.hpp>

#include "tests/support/world.h"

namespace cordon::test {
namespace {

struct Project : World {
  std::string data = write(outside + "/data", "shared");
  std::string reading = R"({"filesystem": {"read": [")" + outside + R"("], "deny": ["private"]}})";

  Project() {
    init_git();
    write("private/key", "secret");
  }

  bool reads(const std::string& path, const std::string& notice) const {
    const Result result = run({}, "cat " + path);
    CHECK_HAS(result.err, notice);
    if (result.status != 0) CHECK_HAS(result.err, "Permission denied");
    return !result.out.empty();
  }
};

}  // namespace

TEST_CASE("a project's policy grants nothing until it is trusted, and nothing more once it has changed") {
  const Project world;
  world.write(".cordon.json", world.reading);
  CHECK_FALSE(world.reads(world.data, "is not trusted"));
  const Result unasked = world.cordon({"trust"});
  CHECK_STATUS(unasked, 125);
  CHECK_HAS(unasked.out, "lets the command read " + world.outside);
  CHECK_HAS(unasked.out, "hides private");
  CHECK_FALSE(world.reads(world.data, "is not trusted"));

  CHECK_STATUS(world.cordon({"trust", "--yes"}), 0);
  CHECK(world.reads(world.data, "is in force"));
  CHECK_FALSE(world.reads("private/key", "is in force"));

  const std::string notes = world.write(world.home + "/notes/a", "mine");
  world.write(".cordon.json", R"({"filesystem": {"read": ["~/notes"]}})");
  CHECK_FALSE(world.reads(notes, "has changed"));
  CHECK_FALSE(world.reads("private/key", "has changed"));
  CHECK(world.reads(world.data, "has changed"));
  CHECK_HAS(world.cordon({"trust", "--list"}).out, "changed");
  const Result review = world.cordon({"trust", "--dry-run"});
  CHECK_HAS(review.out, "read ~/notes  (new)");
  CHECK_HAS(review.out, "no longer");

  CHECK_STATUS(world.bare("rm .cordon.json"), 0);
  CHECK_FALSE(world.reads("private/key", "has changed"));
  CHECK_STATUS(world.cordon({"trust", "--revoke", "--dry-run"}), 125);
  CHECK_STATUS(world.cordon({"trust", "--revoke"}), 0);
  CHECK(world.reads("private/key", ""));
  CHECK_FALSE(world.reads(world.data, ""));
}

TEST_CASE("trust pins what the policy extends, and holds in every directory of the project", "[user-only]") {
  Project world;
  world.write(".cordon.json", R"({"extends": "./policy/base.json"})");
  world.write("policy/base.json", world.reading);
  const std::string digest = nlohmann::json::parse(world.cordon({"trust", "--dry-run", "--json"}).out)["digest"];
  CHECK_STATUS(world.cordon({"trust", "--digest", digest}), 0);
  world.write("policy/base.json", R"({"sandbox_mode": "danger_full_access"})");
  CHECK_STATUS(world.cordon({"trust", "--digest", digest}), 1);
  CHECK_FALSE(world.reads("private/key", "base.json has changed"));
  world.write("sub/.cordon.json", "{}");
  world.workspace += "/sub";
  CHECK(world.reads("../README", "sub/.cordon.json is not trusted"));
  CHECK_FALSE(world.reads("../private/key", "has changed"));
}

TEST_CASE("no run can write or trust a project's policy", "[guarantee]") {
  const Project world;
  CHECK_HAS(world.run({}, "echo {} > .cordon.json").err, "Permission denied");
  CHECK_FALSE(world.has(".cordon.json"));
  CHECK_STATUS(world.run({}, "echo {} > other.json"), 0);
  world.write(".cordon.json", world.reading);
  CHECK_HAS(world.run({}, "cordon trust --yes").err, "Permission denied");
  CHECK_FALSE(world.reads(world.data, "is not trusted"));
}

TEST_CASE("a trusted grant does not follow a symlink out of the project", "[user-only]") {
  const Project world;
  world.write(".cordon.json", R"({"sandbox_mode": "read_only", "filesystem": {"read": ["docs"]}})");
  const auto asked = world.start_on_terminal({"cordon", "trust"});
  asked->expect("[y/N] ");
  asked->send("y\n");
  CHECK_STATUS(asked->wait(), 0);
  CHECK_STATUS(world.execute({"ln", "-s", world.outside, "docs"}), 0);
  CHECK_FALSE(world.reads(world.data, "leaves the project by a symlink"));
}

TEST_CASE("trust words each kind of rule, and calls one that it has no words for wider", "[user-only]") {
  const Project world;
  world.write(".cordon.json",
              R"({"sandbox_mode": "danger_full_access", "keep_processes": true, "env_credentials": {"env://A": "B"},
      "groups": {"exclude": ["deny_credentials"]}, "filesystem": {"protect": ["a\u001b[2J"]},
      "command_policies": {"commands": {"gh": {"sandbox": {"fs_read": ["~/.config/gh"]}}}}})");
  const auto review = nlohmann::json::parse(world.cordon({"trust", "--dry-run", "--json"}).out);
  for (const char* piece : {"TURNS THE SANDBOX OFF", "keep_processes", "HANDS OVER your secret env://A",
                            "leaves out the group deny_credentials", "lets the tool gh read ~/.config/gh"})
    CHECK_HAS(review["widens"].dump(), piece);
  CHECK(review["narrows"].size() == 1);
  CHECK_HAS(world.cordon({"trust", "--dry-run"}).out, "keeps a\\x1b[2J from changing");
}

TEST_CASE("init writes a policy that fits the project", "[user-only]") {
  const Project world;
  for (const char* file :
       {"web/package.json", "go.mod", ".env", ".env.example", ".github/workflows/ci.yml", "node_modules/x/Cargo.toml"})
    world.write(file, "x");
  CHECK_STATUS(world.cordon({"init"}), 0);
  CHECK_HAS(world.read(".cordon.json"), R"("extends": ["go-dev", "node-dev"])");
  CHECK_STATUS(world.cordon({"init"}), 125);
  CHECK_STATUS(world.cordon({"trust", "--yes"}), 0);
  CHECK_FALSE(world.reads(".env", "is in force"));
  CHECK(world.reads(".env.example", "is in force"));
  for (const char* host : {"registry.npmjs.org", "api.anthropic.com"})
    CHECK(world.cordon({"why", "-p", "claude", "--host", host}).out.starts_with("allowed"));
}

TEST_CASE("a path that starts with @ or $ is hidden from a run in a subdirectory too", "[user-only]") {
  Project world;
  for (const char* file : {"@app/.env", "$id/.env"}) world.write(file, "x");
  CHECK_STATUS(world.bare("cordon init && cordon trust --yes"), 0);
  world.workspace += "/@app";
  CHECK_FALSE(world.reads(".env", "is in force"));
  CHECK_FALSE(world.reads("'../$id/.env'", "is in force"));
}

TEST_CASE("a FIFO in place of a policy file is refused at once", "[user-only]") {
  const World world;
  CHECK_STATUS(world.bare("mkfifo .cordon.json"), 0);
  CHECK_STATUS(world.run({}, "true"), 0);
  CHECK_HAS(world.cordon({"trust", "--yes"}).err, "not a regular file");
  CHECK_STATUS(world.bare("mkdir -p ~/.config/cordon && mkfifo ~/.config/cordon/config.json"), 0);
  const Result result = world.run({}, "true");
  CHECK_STATUS(result, 125);
  CHECK_HAS(result.err, "config.json is not a regular file");
}

}  // namespace cordon::test
