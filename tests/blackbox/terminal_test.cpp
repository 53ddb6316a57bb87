#include <csignal>

#include "tests/support/live.h"
#include "tests/support/python.h"

using namespace cordon;
using namespace cordon::test;

namespace {

// dash has no line editor, so the terminal's modes are only ever cordon's doing.
std::unique_ptr<Process> start_shell(World& world) {
  world.environment["PS1"] = "shell> ";
  auto shell = world.start_on_terminal({need_program("dash"), "-i"});
  shell->expect("shell> ");
  return shell;
}

}  // namespace

TEST_CASE("a relayed command has a terminal of its own with the size and signals of the real one") {
  const LiveWorld world;
  const auto run =
      world.start_on_terminal({"sh", "-c", R"(tty; cordon run --capability-elevation -- sh -c "$0" 2>errors)",
                               "tty; trap 'stty size' WINCH; trap 'echo interrupted >&2; exit 7' INT; stty size "
                               "</dev/tty; while :; do sleep 0.05; done"});
  const std::string outer = run->read_line();
  const std::string inner = run->read_line();
  CHECK((inner.starts_with("/dev/pts/") && inner != outer));
  run->expect("24 200");
  resize(*run, 31, 91);
  run->expect("31 91");
  run->send("\x03");
  CHECK_STATUS(run->wait(), 7);
  CHECK_HAS(world.read("errors"), "interrupted\n");
}

TEST_CASE("the relay passes much output whole and keeps an unfinished last line", "[user-only]") {
  const LiveWorld world;
  const Result result = world.elevated({"sh", "-c", "seq 50000; printf abc"})->wait();
  std::string expected;
  for (int i = 1; i <= 50000; ++i) expected += std::to_string(i) + "\r\n";
  CHECK(contains(result.out, expected + "abc\r\ncordon:"));
}

TEST_CASE("Ctrl-Z stops a relayed job and fg continues it") {
  LiveWorld world;
  const auto shell = start_shell(world);
  shell->send(
      "cordon run --capability-elevation -- sh -c 'echo $$ > pid; echo $((6*7))ready; read x; echo got-$x' | cat\n");
  shell->expect("42ready");
  REQUIRE(eventually([&] { return is_raw(*shell); }));
  shell->send("\x1a");
  shell->expect("Stopped");
  shell->expect("shell> ");
  CHECK_FALSE(is_raw(*shell));
  CHECK_HAS(world.read("/proc/" + std::string(trim(world.read("pid"))) + "/stat"), ") T ");
  CHECK(world.query({"ps"})[0]["state"] == "suspended");
  shell->send("fg\n");
  REQUIRE(eventually([&] { return is_raw(*shell); }));
  shell->send("word\r");
  shell->expect("got-word");
  shell->expect("shell> ");
  CHECK_FALSE(is_raw(*shell));
}

TEST_CASE("a full-screen program is redrawn after a prompt and can suspend itself", "[user-only]") {
  need_program("python3");
  LiveWorld world;
  world.write("screen.py", python_file("terminal/full_screen.py"));
  const auto shell = start_shell(world);
  shell->send("cordon run --capability-elevation -- python3 screen.py " +
              world.write(world.outside + "/note", "some-content") + "\n");
  shell->expect("drawn-200.");
  shell->send("o");
  shell->expect("\x1b[?25h");
  shell->expect(kInvitation);
  shell->send("y\r");
  shell->expect("\x1b[?25l\x1b[?1049h");
  shell->expect("drawn-200.");
  shell->send("\x1a");
  shell->expect("\x1b[?25h\x1b[?1049l");
  shell->expect("shell> ");
  CHECK_FALSE(is_raw(*shell));
  shell->send("fg\n");
  shell->expect("\x1b[?1049h");
  shell->expect("continued");
  shell->send("q");
  shell->expect("\x1b[?25h\x1b[?1049l");
  shell->expect("shell> ");
  CHECK_HAS(shell->output().out, "some-content");
}

TEST_CASE("a relayed job in the background leaves the terminal to the shell and asks after fg", "[user-only]") {
  LiveWorld world;
  const auto shell = start_shell(world);
  shell->send("cordon run --capability-elevation -- cat " + world.write(world.outside + "/note", "some-content") +
              " &\n");
  shell->expect("answer from another terminal");
  CHECK_FALSE(is_raw(*shell));
  shell->send("fg\n");
  shell->expect(kInvitation);
  shell->send("\032y\r");
  shell->expect("some-content");
}

TEST_CASE("the terminal is restored when the supervisor is signalled or killed") {
  for (const int signal : {SIGTERM, SIGKILL}) {
    const LiveWorld world;
    const auto run = world.start_on_terminal(
        {"sh", "-c", R"(cordon run --capability-elevation -- sh -c 'printf "\033[?25lready"; sleep 100'; sleep 100)"});
    run->expect("ready");
    CHECK(is_raw(*run));
    ::kill(world.query({"ps"})[0]["pid"], signal);
    run->expect("\x1b[?25h");
    CHECK(eventually([&] { return !is_raw(*run); }));
  }
}

TEST_CASE("a late cursor reply is consumed and type-ahead is kept") {
  const LiveWorld world;
  const auto run = world.start_on_terminal(
      {"sh", "-c", R"(cordon run -s --capability-elevation -- printf '\033[6n'; read x; echo "got<$x>")"});
  run->expect("\x1b[6n");
  run->send("\x1b[12;1Rnext\n");
  run->expect("got<next>");
}

TEST_CASE("what was typed and never read goes back to the shell") {
  if (::geteuid() != 0 && try_read_file("/proc/sys/dev/tty/legacy_tiocsti", 16) == "0\n")
    skip("this kernel forbids TIOCSTI");
  const LiveWorld world;
  const auto run = world.start_on_terminal(
      {"sh", "-c",
       R"(cordon run -s --capability-elevation -- sh -c 'echo ready; until [ -e go ]; do sleep 0.01; done'; read x; echo "got<$x>")"});
  run->expect("ready");
  run->send("next\r");
  run->expect("next");
  world.write("go", "");
  run->expect("got<next>");
}

TEST_CASE("nothing is asked on a terminal that the command can open", "[user-only]") {
  const LiveWorld world;
  const auto run =
      world.elevated({"cat", world.write(world.outside + "/note", "some-content")}, {"--read", "/dev/pts"});
  run->expect("answer from another terminal");
  CHECK_STATUS(world.cordon({"approve", "--yes"}), 0);
  CHECK_LACKS(run->wait().out, kInvitation);
}

TEST_CASE("Ctrl-C at a prompt denies and interrupts", "[user-only]") {
  const LiveWorld world;
  const auto run = world.elevated({"cat", world.write(world.outside + "/note", "some-content")});
  run->expect(kInvitation);
  run->send("y\x03");
  CHECK_STATUS(run->wait(), 130);
  CHECK(world.events("approval").at(0)["approved"] == false);
}

TEST_CASE("a relayed command loses its terminal when the real one hangs up", "[user-only]") {
  const LiveWorld world;
  const auto run = world.elevated(
      {"sh", "-c", "trap '' HUP; cat $0; read x; touch ended", world.write(world.outside + "/note", "")});
  run->expect(kInvitation);
  // Replaces the master, which closes it.
  run->close_input();
  ::dup2(open_path("/dev/null", O_RDONLY).get(), run->terminal());
  CHECK_STATUS(run->wait(), 0);
  CHECK(world.has("ended"));
  CHECK(world.events("approval").at(0)["backend"] == "no-backend");
}

TEST_CASE("Ctrl-C ends a script that runs cordon in a loop, unless the command handles it") {
  const LiveWorld world;
  for (const std::string flags : {"", "--capability-elevation"}) {
    const auto interrupted = [&](const std::string& command) {
      const auto script = world.start_on_terminal(
          {need_program("bash"), "-c", "cordon run " + flags + " -- sh -c \"$0\"; echo went on with $?", command});
      script->expect("waiting");
      script->send("\x03");
      return script->wait();
    };
    const Result died = interrupted("echo waiting; exec sleep 300");
    CHECK_STATUS(died, 128 + SIGINT);
    CHECK_HAS(died.out, "recorded");
    CHECK_LACKS(died.out, "went on");
    CHECK_HAS(interrupted("trap 'exit 130' INT; echo waiting; while :; do sleep 0.05; done").out, "went on with 130");
  }
}
