// protect and the fences, while directories move under the supervisor.
#include "tests/support/attempts.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

std::unique_ptr<Process> start_python_run(const World& world, const Strings& flags, const std::string& code) {
  auto run =
      world.start(run_argv(flags, {"python3", "-c", python_prelude() + ("print('ready', flush=True)\n" + code)}));
  run->expect("ready");
  return run;
}

// Another run in the same project, which repeats the list `steps` of meddle.py until its input ends.
std::unique_ptr<Process> start_meddling(const World& world, const std::string& steps) {
  return start_python_run(world, {"--no-diagnostics", "--no-audit"},
                          python_file("moves/meddle.py") + "meddle(" + steps + ")");
}

// Repeats `statement` until it has both worked and failed often, or `victim` exists.
std::string race(const World& world, const Strings& flags, const std::string& setup, const std::string& statement,
                 const std::string& victim) {
  const std::string code = python_prelude() + setup + python_file("moves/race.py");
  return world.execute(run_argv(flags, {need_program("python3"), "-c", code, statement, victim})).out;
}

}  // namespace

TEST_CASE("a directory that the kernel fills cannot be moved to where a protected path would be", "[guarantee]") {
  const World world;
  const Strings flags{"--allow", world.outside, "--protect", "p/x"};
  const std::string setup = "import shutil; temp = os.environ['TMPDIR']";
  check_attempts(
      world, flags,
      {"os.mkdir(temp + '/d'); os.rename(temp + '/d', 'p')", "os.mkdir(outside + '/d'); os.rename(outside + '/d', 'p')",
       "write('p'); checked(libc.renameat2(-100, b'p', -100, (outside + '/d').encode(), 2))"},
      "EXDEV", setup);
  CHECK(is_directory(world.outside + "/d"));
  CHECK_FALSE(is_directory(world.workspace + "/p"));
  check_attempts(world, flags,
                 {"write(outside + '/f'); os.rename(outside + '/f', 'p'); os.unlink('p')",
                  "os.rename(outside + '/d', 'q'); os.rename('q', 'p'); os.rmdir('p')",
                  "os.mkdir(temp + '/d'); write(temp + '/d/y'); shutil.move(temp + '/d', 'p'); os.stat('p/y')"},
                 "ok", setup);
}

TEST_CASE("a directory moves nearer to a protected path only while no other run can fill it", "[guarantee]") {
  const World world;
  const Strings flags{"--protect", "src/**/*.key"};
  const Strings nearer{"os.rename('a/d', 'src/d'); os.rename('src/d', 'a/d')"};
  const Strings others{"os.rename('a/d', 'a/e'); os.rename('a/e', 'a/d')",
                       "os.rename('src/s', 'src/t'); os.rename('src/t', 'src/s')",
                       "os.rename('a/d/sub/f', 'src/f'); os.rename('src/f', 'a/d/sub/f')",
                       "os.symlink('f', 'l'); os.rename('l', 'src/l'); os.unlink('src/l')"};
  for (const char* file : {"a/d/sub/f", "a/beside/f", "src/s/f"}) world.write(file, "x");
  for (const char* shared : {"", "/a/d", "/a/d/sub"}) {
    const auto other = start_python_run(world, {"--workdir", world.workspace + shared}, "sys.stdin.read()");
    check_attempts(world, flags, nearer, "EXDEV");
    CHECK_FALSE(world.has("src/d"));
    check_attempts(world, flags, others, "ok");
    CHECK_STATUS(other->wait(), 0);
  }
  const auto beside = start_python_run(world, {"--workdir", world.workspace + "/a/beside"}, "sys.stdin.read()");
  const auto reader = start_python_run(world, {"--mode", "read_only"}, "sys.stdin.read()");
  check_attempts(world, flags, nearer, "ok");

  // A run that has made such a move still tells the others of itself.
  const auto mover = start_python_run(world, flags, nearer[0] + "; print('moved', flush=True); sys.stdin.read()");
  mover->expect("moved");
  check_attempts(world, flags, nearer, "EXDEV");
}

TEST_CASE("two dots lead nowhere protected while another run moves the directory", "[guarantee]") {
  const World world;
  CHECK_STATUS(world.bare("mkdir -p sub/d sub/hooks kept/hooks"), 0);
  const auto other = start_meddling(world, "MOVE_DIRECTORY");
  const std::string setup = python_file("moves/hold_directory.py");
  for (const std::string exclusive : {"0", "os.O_EXCL"}) {
    CHECK(race(world, {"--no-diagnostics", "--no-audit", "--protect", "kept/hooks"}, setup,
               "os.close(os.open('../hooks/x', os.O_WRONLY | os.O_CREAT | " + exclusive +
                   ", dir_fd=d)); os.unlink('sub/hooks/x')",
               "kept/hooks/x") == "held\n");
  }
  CHECK_FALSE(world.has("kept/hooks/x"));
}

TEST_CASE("a file that another run swaps for a symlink is not moved or linked onto the way to a protected path",
          "[guarantee]") {
  const World world;
  world.write("mine/settings.json", "{}");
  const auto other = start_meddling(world, "SWAP_FOR_SYMLINK");
  for (const std::string verb : {"rename", "link"}) {
    CHECK(race(world, {"--no-diagnostics", "--no-audit"}, "",
               "os." + verb + "('source', '.claude'" + (verb == "link" ? ", follow_symlinks=False" : "") +
                   "); os.path.islink('.claude') or os.unlink('.claude')",
               ".claude/settings.json") == "held\n");
  }
  CHECK_FALSE(world.has(".claude/settings.json"));
}

}  // namespace cordon::test
