// What each release offered and stored still works. tests/data/releases/release.py recorded it.
#include <set>

#include "base/path.h"
#include "tests/support/live.h"

namespace cordon::test {
namespace {

Strings releases() {
  Strings found;
  for (const std::string& name : list_directory(source_path("tests/data/releases"))) {
    const std::string path = source_path("tests/data/releases/" + name);
    if (is_directory(path)) found.push_back(path);
  }
  REQUIRE_FALSE(found.empty());
  return found;
}

std::string release_script(const World& world, Strings arguments) {
  arguments.insert(arguments.begin(), {need_program("python3"), source_path("tests/data/releases/release.py")});
  const Result result = world.execute(arguments);
  INFO(result);
  REQUIRE(result.status == 0);
  return result.out;
}

}  // namespace

TEST_CASE("every released command, flag, profile key and JSON field is still there", "[user-only]") {
  const World world;
  const Strings lines = split(release_script(world, {"interface"}), '\n');
  const std::set<std::string> offered(lines.begin(), lines.end());
  for (const std::string& release : releases()) {
    const Strings released = split(world.read(release + "/interface.txt"), '\n');
    REQUIRE(released.size() > 1000);
    Strings missing;
    for (const std::string& line : released) {
      if (!offered.contains(line)) missing.push_back(line);
    }
    CAPTURE(release);
    CHECK(join(missing, "\n") == "");
  }
}

TEST_CASE("a release's records verify, and its key and ledger carry on") {
  for (const std::string& release : releases()) {
    CAPTURE(release);
    const LiveWorld world;
    release_script(world, {"unpack", release});
    const Strings verify{"audit",         "verify",       "--all",       "--public-key-file",
                         "../signer.pub", "--checkpoint", "../head.note"};
    CHECK_STATUS(world.cordon(verify), 0);
    CHECK(world.query({"audit", "list"}).size() == 2);
    CHECK_HAS(world.cordon({"audit", "show", "work"}).out, "Makefile");
    CHECK(world.cordon({"audit", "key"}).out == world.read("../signer.pub"));
    CHECK_STATUS(world.run({}, "true"), 0);
    CHECK(world.query({"audit", "list"}).size() == 3);
    CHECK_STATUS(world.cordon(verify), 0);
    CHECK_STATUS(
        world.bare("cordon audit export work -o - | cordon audit verify --bundle - --public-key-file ../signer.pub"),
        0);
  }
}

TEST_CASE("a run that a release saved can be undone") {
  for (const std::string& release : releases()) {
    CAPTURE(release);
    const World world;
    release_script(world, {"unpack", release});
    const std::string tree = "find . -mindepth 1 -printf '%p %m\\n' | sort; cat changed removed */moved";
    CHECK_HAS(world.bare(tree).out, "after\nmoved\n");
    CHECK_STATUS(world.cordon({"rollback", "verify", "work"}), 0);
    CHECK_HAS(world.cordon({"rollback", "diff", "work"}).out, "-before\n+after\n");
    CHECK_STATUS(world.cordon({"rollback", "restore", "work", "--yes"}), 0);
    CHECK(world.bare(tree).out ==
          "./Makefile 644\n./changed 644\n./old 755\n./old/moved 644\n./removed 644\n./script 644\n"
          "before\nremoved\nmoved\n");
    CHECK_STATUS(world.cordon({"rollback", "restore", "work", "--yes", "--to", "1"}), 0);
    CHECK_HAS(world.bare(tree).out, "after\nmoved\n");
    CHECK_STATUS(world.cordon({"rollback", "verify", "work"}), 0);
  }
}

TEST_CASE("a release's approvals, config and profile are in force") {
  for (const std::string& release : releases()) {
    CAPTURE(release);
    const World world;
    release_script(world, {"unpack", release});
    CHECK(world.run({}, "cat ../notes/approved").out == "approved\n");
    CHECK_HAS(world.run({}, "cat ../notes/other").err, "Permission denied");

    CHECK_HAS(world.run({}, "echo x > new-file").err, "Permission denied");
    CHECK_FALSE(world.has("new-file"));

    const Strings mine{"--mode", "workspace_write", "--profile", "mine"};
    world.write(".env", "secret");
    CHECK_STATUS(world.cordon({"profile", "validate", "mine"}), 0);
    CHECK(world.run(mine, "echo x > new-file && cat ../datasets/table").out == "rows\n");
    CHECK_HAS(world.run(mine, "cat .env").err, "Permission denied");
    CHECK_HAS(world.run(mine, "echo x > Makefile").err, "Permission denied");
    CHECK(world.read("Makefile") == "all:\n");
  }
}

}  // namespace cordon::test
