#include <csignal>
#include <random>

#include <nlohmann/json.hpp>

#include "tests/support/python.h"
#include "tests/support/tree_image.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

const Strings kRollback{"--rollback"};
const Strings kRestore{"rollback", "restore", "--last", "--yes"};

Json json_of(const World& world, const Strings& arguments) {
  const Result result = world.cordon(arguments);
  INFO(result);
  REQUIRE(Json::accept(result.out));
  return Json::parse(result.out);
}

}  // namespace

TEST_CASE("random changes in a real run are undone, after a kill of the supervisor too") {
  const char* wanted = std::getenv("CORDON_TEST_SEEDS");  // FIRST,COUNT for a longer search
  const Strings range = split(wanted != nullptr ? wanted : "0,10", ',');
  for (unsigned long seed = std::stoul(range[0]); seed < std::stoul(range[0]) + std::stoul(range.at(1)); ++seed) {
    INFO("seed " << seed);
    const World world;
    world.write(world.outside + "/a", "bait");
    const Strings vandal{"env", "BAIT=" + world.outside,           "python3",
                         "-c",  python_file("rollback/vandal.py"), std::to_string(seed)};
    const auto making = [&](const char* count) {
      Strings argv = vandal;
      argv.emplace_back(count);
      return argv;
    };
    CHECK_STATUS(world.execute(vandal), 0);
    const std::string before = tree_image(world.workspace) + tree_image(world.outside);
    const bool kill = seed % 2 == 1;
    const auto run = world.start(run_argv(kRollback, making(kill ? "1000000" : "300")));
    run->expect("begun");
    if (kill) {
      ::usleep(static_cast<unsigned>(std::mt19937(seed)() % 40000));
      ::kill(run->pid(), SIGKILL);
    }
    CHECK_STATUS(run->wait(), kill ? 128 + SIGKILL : 0);
    if (!kill) CHECK(tree_image(world.workspace) + tree_image(world.outside) != before);
    CHECK_STATUS(world.cordon(kRestore), 0);
    REQUIRE(tree_image(world.workspace) + tree_image(world.outside) == before);
  }
}

TEST_CASE("git work, ignored files and a granted tree are shown and undone") {
  const World world;
  world.init_git();
  world.write(".gitignore", ".env\n");
  world.write(".env", "SECRET=1\n");
  world.write("src/main.c", "one\ntwo\n");
  world.write(world.outside + "/data", "old\n");
  const std::string before = tree_image(world.workspace) + tree_image(world.outside);
  const Result run = world.run({"--rollback", "--allow", world.outside},
                               "set -e; (umask 777; chmod 644 .env); sed -i s/two/2/ src/main.c; mv src lib; rm .env; "
                               "git add -A; git commit -qm x; git gc -q; "
                               "printf '\\033[2J' > " +
                                   world.outside + "/data");
  CHECK_STATUS(run, 0);
  CHECK_HAS(run.err, "cordon rollback");
  const std::string diff = world.cordon({"rollback", "diff", "--last"}).out;
  CHECK_HAS(diff, "renamed   src/ -> lib/\n");
  CHECK_HAS(diff, "--- a/src/main.c\n+++ b/lib/main.c\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
  CHECK_HAS(diff, "+\\x1b[2J");
  CHECK_HAS(world.cordon({"rollback", "show"}).out, "deleted   .env\n");
  CHECK_STATUS(world.cordon({"rollback", "verify", "--last"}), 0);
  CHECK_HAS(world.cordon({"rollback", "restore", "--last"}).err, "--yes");
  CHECK_HAS(world.cordon({"rollback", "restore", "--last", "--dry-run"}).out, "would undo");
  CHECK_FALSE(world.has(".env"));
  CHECK_STATUS(world.cordon(kRestore), 0);
  CHECK(tree_image(world.workspace) + tree_image(world.outside) == before);
  CHECK(json_of(world, {"rollback", "list", "--json"})[0]["state"] == "restored");
  CHECK(world.cordon(kRestore).out == "nothing to undo\n");
}

TEST_CASE("what changed after the run is kept unless forced", "[user-only]") {
  const World world;
  world.write("mine", "0");
  world.write("theirs", "0");
  const bool killed = GENERATE(false, true);
  const auto run = world.start(
      run_argv(kRollback, {"sh", "-c", "echo 1 | tee mine > theirs; mkdir new; touch new/a; echo done; cat"}));
  run->expect("done");
  if (killed) ::kill(run->pid(), SIGKILL);
  run->wait();
  if (killed) ::usleep(600000);
  world.write("mine", "later");
  world.write("new/later", "later");
  const Result refused = world.cordon(kRestore);
  CHECK_STATUS(refused, 1);
  CHECK_HAS(refused.err, "mine: changed after the run");
  CHECK(world.read("mine") + world.read("new/later") + world.read("theirs") == "laterlater0");
  CHECK_FALSE(world.has("new/a"));
  CHECK_STATUS(world.cordon({"rollback", "restore", "--last", "--yes", "--force"}), 0);
  CHECK(world.read("mine") == "0");
  CHECK_FALSE(world.has("new"));
}

TEST_CASE("a repository that was used after the run stays sound", "[user-only]") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.run(kRollback, "echo 1 > theirs; git add -A; git commit -qm theirs"), 0);
  CHECK_STATUS(world.bare("echo 2 > mine; git add -A; git commit -qm mine"), 0);
  CHECK_HAS(world.cordon(kRestore).err, ".git: used after the run");
  CHECK_FALSE(world.has("theirs"));
  CHECK(world.bare("git fsck && git show HEAD:theirs HEAD:mine").out == "1\n2\n");
}

TEST_CASE("a branch or tag that was made after the run keeps the run's commits", "[user-only]") {
  for (const char* keep : {"git branch keep", "git tag keep && git pack-refs"}) {
    const World world;
    world.init_git();
    CHECK_STATUS(world.run(kRollback, "echo 1 > theirs; git add -A; git commit -qm theirs"), 0);
    CHECK_STATUS(world.bare(keep), 0);
    CHECK_HAS(world.cordon(kRestore).err, ".git: used after the run");
    CHECK_FALSE(world.has("theirs"));
    CHECK(world.bare("git fsck && git show keep:theirs").out == "1\n");
  }
}

TEST_CASE("a restore is refused where it may not be meant for this project", "[user-only]") {
  const World world;
  world.write("a", "old");
  CHECK_STATUS(world.run({"--rollback", "--name", "here"}, "echo new > a"), 0);
  CHECK_STATUS(world.run({"--rollback", "--workdir", world.outside}, "touch made"), 0);
  CHECK_HAS(world.cordon(kRestore).err, "ambiguous-run");
  CHECK(world.has(world.outside + "/made"));
  const std::string restore = "cordon rollback restore here --yes";
  CHECK_HAS(world.bare("cd ..; mv project moved; " + restore + "; mv -T moved project").err, "workspace-gone");
  CHECK(world.read("a") == "new\n");
  CHECK_HAS(world.bare(restore).err, " in ~/project\n");
  CHECK(world.read("a") == "old");
}

TEST_CASE("a file that was renamed over a chosen one gets its own name back", "[user-only]") {
  const World world;
  for (const char* name : {"a", "b", "c"}) world.write(name, name);
  CHECK_STATUS(world.run(kRollback, "mv b a; rm c"), 0);
  CHECK_STATUS(world.cordon({"rollback", "restore", "--last", "--yes", "a"}), 0);
  CHECK(world.bare("cat *").out == "ab");
}

TEST_CASE("a restore follows no symlink, planted during the run or after it") {
  const World world;
  world.write("dir/file", "old");
  world.write("single", "old");
  world.write("later/file", "old");
  world.write(world.outside + "/file", "victim");
  const std::string outside = tree_image(world.outside);
  CHECK_STATUS(world.run(kRollback, fmt::format("rm -r dir single later/file; ln -s {0} dir; ln -s {0}/file single",
                                                world.outside)),
               0);
  world.bare("rmdir later; ln -s " + world.outside + " later");
  const Result result = world.cordon({"rollback", "restore", "--last", "--yes", "--force"});
  CHECK_STATUS(result, 1);
  CHECK_HAS(result.err, "later/file: a directory above it is now a symlink");
  CHECK(world.read("dir/file") + world.read("single") == "oldold");
  CHECK(tree_image(world.outside) == outside);
}

TEST_CASE("chosen paths, exclusions and runs in turn", "[user-only]") {
  const World world;
  for (const char* name : {"a", "b", "node_modules/x", "main.o"}) world.write(name, "0\n");
  const Strings flags{"--rollback", "--rollback-exclude", "node_modules", "--rollback-exclude", "**/*.o"};
  CHECK_STATUS(world.run(flags, "echo 1 | tee a b node_modules/x main.o"), 0);
  CHECK_STATUS(world.run(flags, "echo 2 | tee a b"), 0);
  CHECK_HAS(world.cordon({"rollback", "restore", "--last", "--yes", "typo"}).err, "no-such-path");
  CHECK_STATUS(world.cordon({"rollback", "restore", "--last", "--yes", "a"}), 0);
  CHECK(world.read("a") + world.read("b") == "1\n2\n");
  CHECK_STATUS(world.cordon(kRestore), 0);
  CHECK_STATUS(world.cordon({"rollback", "restore", json_of(world, {"rollback", "list", "--json"})[0]["id"], "--yes"}),
               0);
  CHECK(world.read("a") + world.read("b") + world.read("node_modules/x") + world.read("main.o") == "0\n0\n1\n1\n");
  CHECK(json_of(world, {"rollback", "cleanup", "--keep", "1", "--json"})["removed"].size() == 1);
  CHECK(json_of(world, {"rollback", "list", "--json"}).size() == 1);
}

TEST_CASE("a write fails if the old content cannot be saved, and damage is never restored", "[user-only]") {
  const World world;
  const std::string big(600000, 'x');
  world.write("big", big);
  world.write("small", "old");
  const Result result =
      world.bare("trap '' XFSZ; ulimit -f 200; cordon run --rollback -- sh -c 'echo new > small; echo new > big'");
  CHECK_HAS(result.err, "File too large");
  CHECK((world.read("big") == big));
  world.bare("for f in " + world.state + "/rollback/*/objects/*; do echo bad > $f; done");
  CHECK_STATUS(world.cordon({"rollback", "verify", "--last"}), 1);
  CHECK_HAS(world.cordon(kRestore).err, "small: its saved content is damaged");
  CHECK(world.read("small") == "new\n");
  world.bare("sed -i s/small/smell/ " + world.state + "/rollback/*/journal.ndjson");
  CHECK_HAS(world.cordon(kRestore).err, "rollback-damaged");
}

TEST_CASE("on a terminal a restore asks first", "[user-only]") {
  const World world;
  CHECK_STATUS(world.run(kRollback, "touch made"), 0);
  for (const bool agree : {false, true}) {
    const auto restore = world.start_on_terminal({"cordon", "rollback", "restore", "--last"});
    restore->expect("Undo 1 change? [y/N]");
    restore->send(agree ? "y\n" : "\n");
    CHECK_STATUS(restore->wait(), agree ? 0 : 1);
    CHECK(world.has("made") == !agree);
  }
}

}  // namespace cordon::test
