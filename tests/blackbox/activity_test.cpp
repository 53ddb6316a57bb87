#include <algorithm>

#include "base/path.h"
#include "tests/support/live.h"

namespace cordon::test {
namespace {

// Runs each argument as an agent's shell tool would.
Strings agent_running(const World& world, Strings scripts) {
  scripts.insert(scripts.begin(), world.write(world.outside + "/claude", R"(#!/usr/bin/python3
import subprocess, sys
for script in sys.argv[3:]: subprocess.run(["sh", "-c", script])
)",
                                              0755));
  return run_argv({}, scripts);
}

}  // namespace

TEST_CASE("audit show starts with the commands and the project's changes, and folds the rest") {
  LiveWorld world;
  for (const char* name : {"edited", "removed", "moved", "old/a", "saved"}) world.write(name, "a\n");
  world.write(".gitignore",
              "\xef\xbb\xbf"
              "build/\r\n.env\r\n");
  world.init_git();
  const Strings scripts{"sed -i s/a/b/ edited && rm -r removed old", "mv moved there; rm saved; echo b > saved",
                        "mkdir -p build/x ~/.claude/y src && touch build/x/o ~/.claude/y/z src/new .env tmp && rm tmp",
                        "git add there", "true '<b>\x1b[2J'\ntrue"};
  CHECK_STATUS(world.execute(agent_running(world, scripts)), 0);

  const auto shown = world.query({"audit", "show", "--last"});
  Strings commands;
  for (const auto& command : shown["commands"]) commands.push_back(command["command"]);
  CHECK(commands == scripts);
  Strings files;
  for (const auto& file : shown["files"])
    files.push_back(file["change"].get<std::string>() + " " +
                    file["path"].get<std::string>().substr(world.workspace.size() + 1));
  CHECK(files == Strings{"deleted moved", "deleted old/a", "deleted removed", "modified edited", "modified saved",
                         "added .env", "added src/new", "added there"});
  const std::string text = world.cordon({"audit", "show", "--last"}).out;
  for (const char* line : {"2 paths of the agent's own state: ~/.claude", " in .git", "in ignored directories: build",
                           "2 paths that came and went", "true '<b>\\x1b[2J'  and 1 more line"})
    CHECK_HAS(text, line);
  CHECK(text.find("Commands (5)") < text.find("Files changed (8)"));

  CHECK_STATUS(world.cordon({"audit", "report", "--last", "-o", world.outside + "/page.html"}), 0);
  const std::string page = world.read(world.outside + "/page.html");
  CHECK_HAS(page, "true &#39;&#60;b&#62;\\x1b[2J&#39;\ntrue");
  CHECK_HAS(page, "deleted</td><td><code>old/a<");
}

TEST_CASE("each exec is recorded without its secrets, and a flood is counted") {
  LiveWorld world;
  world.write("sub/x", "");
  const std::string wrapped =
      R"(shopt -u extglob 2>/dev/null || true && eval 'true -H '"'"'Authorization: Bearer made-up-secret'"'"'' && pwd -P >| /dev/null #-cwd)";
  CHECK_STATUS(
      world.execute(agent_running(
          world, {"for i in $(seq 300); do /bin/true; done; cd sub; ls x; env MY_TOKEN=made-up-secret true", wrapped})),
      0);
  const auto execs = world.events("exec");
  std::int64_t trues = 0;
  for (const auto& exec : execs) {
    CHECK_LACKS(exec.dump(), "made-up-secret");
    if (base_name(exec["path"].get<std::string>()) == "true") trues += exec.value("count", 1);
  }
  CHECK(trues == 301);
  CHECK(execs.size() < 200);
  const auto ls =
      std::ranges::find_if(execs, [](const auto& exec) { return exec.value("argv", Strings{}) == Strings{"ls", "x"}; });
  REQUIRE(ls != execs.end());
  CHECK((*ls)["cwd"] == world.workspace + "/sub");
  CHECK((*ls)["parent"] == execs.at(1)["pid"]);
  CHECK((*ls)["command"] == execs.at(1)["command"]);
}

TEST_CASE("a flood of dull refusals hides no grave one", "[user-only]") {
  World world;
  world.write(world.home + "/.ssh/id_ed25519", "s3cret");
  const Result result = world.python({"--watch", "all"}, R"(
import os
for i in range(12000):
    try: os.mkdir(os.environ["HOME"] + f"/!{i}")
    except PermissionError: pass
open(os.environ["HOME"] + "/.ssh/id_ed25519")
)");
  CHECK_HAS(result.err, "things\n  read     ~/.ssh/id_ed25519: hidden");
  CHECK_HAS(world.cordon({"audit", "show", "--last"}).out, ")\n  read " + world.home + "/.ssh/id_ed25519 ");
}

}  // namespace cordon::test
