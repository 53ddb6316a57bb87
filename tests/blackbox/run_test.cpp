// `cordon run` behaves like the bare command, and explains itself.
#include <sys/ioctl.h>
#include <termios.h>

#include <csignal>

#include <nlohmann/json.hpp>

#include "tests/support/attempts.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

nlohmann::json resolved(const World& world, Strings flags, const std::string& command = "true") {
  flags.insert(flags.end(), {"--dry-run", "--json"});
  return nlohmann::json::parse(world.execute(run_argv(flags, {command})).out);
}

}  // namespace

TEST_CASE("the exit status is the command's own") {
  const World world;
  CHECK_STATUS(world.run({}, "exit 7"), 7);
  CHECK_STATUS(world.run({}, "kill -SEGV $$"), 128 + SIGSEGV);
  CHECK_STATUS(world.cordon({"run", "no-such-program"}), 127);
  CHECK_STATUS(world.cordon({"run", world.write("plain", "")}), 126);
  CHECK_STATUS(world.cordon({"run", world.write("orphan", "#!/no/such/interpreter\n", 0755)}), 127);
  CHECK_STATUS(world.cordon({"run", world.write("bare-script", "exit 4\n", 0755)}), 4);
  CHECK_STATUS(world.cordon({"run"}), 125);
  CHECK_HAS(world.cordon({"run", "--alow", ".", "true"}).err, "did you mean --allow?");
}

TEST_CASE("arguments and streams pass untouched") {
  const World world;
  const Result result = world.cordon({"run", "-s", "printf", "%s|", "--help", "--", "[a,b]", "", "\xff"});
  CHECK(result.out == "--help|--|[a,b]||\xff|");
  CHECK(result.err.empty());
  CHECK(world.bare("echo in | cordon run -- tr a-z A-Z | cat").out == "IN\n");
  CHECK(world.bare("cordon run -s -- yes | head -1").out == "y\n");
  CHECK(world.bare("cordon run -s -- sh -c 'echo a > /dev/stdout' > ../../outside/log; cat ../../outside/log").out ==
        "a\n");
  CHECK(world
            .bare("umask 027; ulimit -Sn 100; trap '' HUP; cordon run -- sh -c 'umask; ulimit -n; grep SigIgn "
                  "/proc/self/status' <&-")
            .out == "0027\n100\nSigIgn:\t0000000000000001\n");
}

TEST_CASE("Ctrl-C, a resize and SIGTERM each arrive once", "[guarantee]") {
  const World world;
  const auto run = world.start_on_terminal(run_argv({"-s"}, {"python3", "-c", python_file("run/signal_reporter.py")}));
  run->expect("ready\r\n");  // Ctrl-C discards what has not been read
  run->send("\x03");
  run->expect("SIGINT 200");
  const winsize size{.ws_row = 30, .ws_col = 111};
  ::ioctl(run->terminal(), TIOCSWINSZ, &size);
  run->expect("SIGWINCH 111");
  run->kill(SIGTERM);
  const Result result = run->wait();
  CHECK_STATUS(result, 9);
  CHECK(result.out == "ready\r\n^CSIGINT 200\r\nSIGWINCH 111\r\n");
}

TEST_CASE("Ctrl-Z stops the job and fg resumes it, with the terminal's modes", "[guarantee]") {
  World world;
  world.environment["PS1"] = "prompt> ";
  // Like an editor, it reads Ctrl-Z as a key, restores the terminal and stops its job.
  world.write("editor.py", python_file("run/editor.py"));
  const auto shell = world.start_on_terminal({"bash", "--norc", "--noediting", "-i"});
  const auto is_raw = [&] {
    termios modes{};
    return ::tcgetattr(shell->terminal(), &modes) == 0 && (modes.c_lflag & ICANON) == 0;
  };
  shell->send("cordon run -s -- sh -c 'echo pid $$; while read line; do echo got $line > f; cat f; done'\n");
  shell->send("one\n");
  shell->expect("got one");
  shell->send("\x1a");
  shell->expect("Stopped");
  shell->send("fg\ntwo\n");
  shell->expect("got two");
  shell->send("\x04");
  shell->expect("prompt> ");

  shell->send("cordon run -s -- python3 editor.py\n");
  shell->expect("editing");
  shell->send("\x1a");
  shell->expect("Stopped");
  CHECK_FALSE(is_raw());
  shell->send("fg\n");
  shell->expect("redrawn");
  CHECK(is_raw());
  shell->send("q");
  shell->expect("prompt> ");
  shell->send("exit\n");
  CHECK_STATUS(shell->wait(), 0);
}

TEST_CASE("an interactive shell has job control, and a last line without a newline survives") {
  World world;
  world.environment["PS1"] = "inner> ";
  const auto shell = world.start_on_terminal(run_argv({}, {"bash", "--norc", "--noediting", "-i"}));
  shell->send("sh -c 'echo sleep$((1+1)); exec sleep 100'\n");
  shell->expect("sleep2");
  shell->send("\x1a");
  shell->expect("Stopped");
  shell->send("kill -9 %1; exec printf a%sc b\n");
  const Result result = shell->wait();
  CHECK_HAS(result.out, "abc\r\ncordon: ");
  CHECK_LACKS(result.out, "no job control");
}

TEST_CASE("threads, process pools and pseudo-terminals work", "[guarantee]") {
  const World world;
  world.write("work.py", python_file("run/pools.py"));
  for (const Strings& flags : {Strings{}, Strings{"--deny", ".env"}, Strings{"--watch", "none"}}) {
    const Result result = world.run(flags, "python3 work.py");
    INFO(result);
    CHECK(result.out == "4950\n45\n45\nown\n");
  }
}

TEST_CASE("a compiler, make and Node work with no flags", "[user-only]") {
  const World world;
  for (const char* program : {"cc", "make", "node"}) need_program(program);
  world.write("a.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n");
  world.write("serve.js", R"(
const server = require('http').createServer((_, reply) => reply.end(require('child_process').execSync('./a')));
server.listen(0, async () => { console.log(await (await fetch('http://127.0.0.1:' + server.address().port)).text()); process.exit(); });)");
  const Result result = world.run({"--watch", "all"}, "make -s a && PATH=$PATH:/usr/local/bin node serve.js");
  CHECK(result.out == "built\n\n");
  CHECK_LACKS(result.err, "refused");
}

TEST_CASE("a program can be executed the moment that it is written", "[user-only]") {
  const World world;
  check_attempts(world, {}, {python_file("run/write_then_execute.py")}, "ok", "image = open('/bin/true', 'rb').read()");
}

TEST_CASE("a thousand dash pipelines finish", "[user-only]") {
  const World world;
  const Result result =
      world.run({"--watch", "all"},
                "i=0; while [ $i -lt 1000 ]; do echo $i | cat | cat >> lines; i=$((i+1)); done; wc -l < lines");
  CHECK(result.out == "1000\n");
}

TEST_CASE("the mode comes from the flag, then the profile, then config.json") {
  const World world;
  CHECK(resolved(world, {}).at("mode") == "workspace_write");
  world.write(world.home + "/.config/cordon/config.json", R"({"sandbox_mode": "read_only"})");
  CHECK(resolved(world, {}).at("mode") == "read_only");
  world.write(world.home + "/.config/cordon/profiles/env.json", R"({"sandbox_mode": "workspace_write"})");
  CHECK(resolved(world, {}, "env").at("mode") == "workspace_write");
  CHECK(resolved(world, {"--mode", "danger_full_access"}, "env").at("mode") == "danger_full_access");
  CHECK_HAS(world.cordon({"run", "env", "true"}).err, "profile env (picked by the command's name)");
  const Result unconfined = world.run({"--mode", "danger_full_access"}, "echo x > ../../outside/x");
  CHECK_STATUS(unconfined, 0);
  CHECK_HAS(unconfined.err, "this is not a sandbox");
}

TEST_CASE("HOME and the root are refused as an implicit workspace, and a dry run makes nothing") {
  const World world;
  const std::string before = snapshot(world.root);
  CHECK_HAS(world.bare("cd && cordon run -- true").err, "workspace-too-wide");
  CHECK_STATUS(world.bare("cd / && cordon run -- true"), 125);
  CHECK_HAS(world.run({"--dry-run"}, "touch ran").out, "the workspace");
  CHECK(snapshot(world.root) == before);
  CHECK(world.bare("cd && cordon run --workdir project -- pwd").out == world.workspace + "\n");
}

TEST_CASE("secrets and loader variables are withheld unless named") {
  World world;
  world.environment.insert(
      {{"GITHUB_TOKEN", "t"}, {"DB_URL", "postgres://u:p@h/d"}, {"LD_LIBRARY_PATH", "/x"}, {"EDITOR", "vi"}});
  const std::string show = "echo $GITHUB_TOKEN,$DB_URL,$LD_LIBRARY_PATH,$EDITOR; false";
  const Result result = world.run({}, show);
  CHECK(result.out == ",,,vi\n");
  CHECK_HAS(result.err, "withheld DB_URL, GITHUB_TOKEN, LD_LIBRARY_PATH; --env NAME");
  CHECK(world.run({"--env", "GITHUB_TOKEN"}, show).out == "t,,,vi\n");
}

TEST_CASE("caches persist for one workspace, apart from the host's") {
  const World world;
  world.write(world.home + "/.npm/entry", "host");
  CHECK_STATUS(world.run({},
                         "for d in $npm_config_cache $PIP_CACHE_DIR $CARGO_HOME $GOCACHE $XDG_CACHE_HOME; do mkdir -p "
                         "$d && echo kept > $d/f || exit; done"),
               0);
  CHECK(world.run({}, "cat $npm_config_cache/f").out == "kept\n");
  CHECK(world
            .run({"--workdir", world.outside, "--read", world.home},
                 "cat $npm_config_cache/f ~/.cache/cordon/workspaces/*/cache/npm/f")
            .out.empty());
  check_attempts(world, {}, {"write(home + '/.npm/entry')"}, "EACCES");
  CHECK(nlohmann::json::parse(world.cordon({"cache", "list", "--json"}).out).size() == 2);
  CHECK_HAS(world.cordon({"cache", "clean"}).out, "removed 1 cache");
  CHECK(world.run({}, "cat $npm_config_cache/f").out.empty());
}

TEST_CASE("the footer names each refusal of a grandchild, with the narrowest flag") {
  const World world;
  const std::string file = world.write(world.outside + "/data", "x");
  const std::string tool = world.write(world.outside + "/tool", "#!/bin/sh\n", 0755);
  world.write(world.home + "/.ssh/id_ed25519", "key");
  const std::string script =
      "sh -c 'cat " + file + " ~/.ssh/id_ed25519; mkdir " + world.outside + "/d; " + tool + "; true' && exit 1";
  const std::string footer = world.run({"--watch", "all"}, script).err;
  CHECK_HAS(footer, "read     " + file + ": outside the readable paths\n           to allow: --read-file " + file);
  CHECK_HAS(footer, "mkdir    " + world.outside + "/d: outside the writable paths\n           to allow: --allow " +
                        world.outside);
  CHECK_HAS(footer, "execute  " + tool);
  CHECK_HAS(footer, "read     ~/.ssh/id_ed25519: hidden (group deny_credentials)\n  read");

  const std::string unwatched = world.cordon({"run", "cat", file}).err;
  CHECK_HAS(unwatched, "--read-file " + file);
  CHECK_HAS(unwatched, "Reads were not watched; --watch all");
  CHECK_LACKS(world.cordon({"run", "mkdir", world.outside + "/d"}).err, "not watched");
}

TEST_CASE("the footer is bounded, and text from the sandbox stays text") {
  const World world;
  const std::string footer = world.python({}, python_prelude() + python_file("run/many_refusals.py")).err;
  CHECK_HAS(footer, "refused more than");
  CHECK_HAS(footer, "to allow: --allow " + world.outside + "\n");
  CHECK(split(footer, '\n').size() < 12);
  const std::string escaped = world.python({}, "open('../\\x1b[2J\\n', 'w')").err;
  CHECK_HAS(escaped, "~/\\x1b[2J\\x0a");
  CHECK_LACKS(escaped, "\x1b");
}

TEST_CASE("the footer's advice is a flag that works", "[user-only]") {
  const World world;
  world.init_git();
  world.write(world.outside + "/data", "old");
  CHECK_STATUS(world.bare("git clone -q . ../../outside/other"), 0);
  const auto check = [&](Strings flags, const std::string& script, const Strings& advised) {
    const Result refused = world.run(flags, script);
    CHECK(refused.status != 0);
    CHECK_HAS(refused.err, "to allow: " + shell_line(advised) + "\n");
    flags.insert(flags.end(), advised.begin(), advised.end());
    CHECK_STATUS(world.run(flags, script), 0);
  };
  check({"--mode", "read_only"}, "mktemp", {"--scratch"});
  check({"--private-tmp"}, "rm $(mktemp -p /dev/shm)", {"--allow", "/dev/shm"});
  check({}, "cd ../../outside && echo new > data.lock && mv data.lock data", {"--allow-file", world.outside + "/data"});
  check({"--watch", "all"}, "git clone -q ../../outside/other copy", {"--read", world.outside + "/other"});
  CHECK_LACKS(world.run({"--mode", "read_only"}, "git status").err, "refused");
  CHECK_LACKS(world.run({}, "git init -q").err, "refused");
  check({"--watch", "all"}, "ls ~", {"--read", world.home});
}

TEST_CASE("shell starts the user's shell in the sandbox") {
  World world;
  const std::string secret = world.write(world.outside + "/secret", "private\n");
  world.environment["SHELL"] = "/bin/bash";
  CHECK(world.bare("echo 'echo ${0##*/}' | cordon shell").out == "bash\n");
  const Result result = world.bare("echo 'echo ${0##*/}; cat " + secret + "' | cordon shell --shell /bin/sh");
  CHECK(result.out == "sh\n");
  CHECK_HAS(result.err, "Permission denied");
  CHECK(world.bare("echo 'cat " + secret + "' | cordon shell --read " + world.outside).out == "private\n");
}

TEST_CASE("a pipe just below the limit on descriptors is passed on") {
  const World world;
  CHECK(world.execute({"bash", "-c", "ulimit -n 256; echo ok | cordon run -- cat /dev/fd/255 255<&0"}).out == "ok\n");
}

TEST_CASE("ENV reaches the command if it names a stage, but not if it names a file") {
  World world;
  world.environment["ENV"] = "test";
  CHECK(world.run({}, "echo ${ENV-unset}").out == "test\n");
  for (const char* withheld : {"/etc/shrc", ".shrc", "$HOME", "sk-ant-0123456789"}) {
    world.environment["ENV"] = withheld;
    CHECK(world.run({}, "echo ${ENV-unset}").out == "unset\n");
  }
}

TEST_CASE("flags give back the workspace and a command that a profile withholds") {
  const World world;
  const std::string closed = world.write(world.outside + "/closed.json", R"({"workdir": {"access": "none"}})");
  world.write("notes", "kept\n");
  CHECK_HAS(world.run({"--profile", closed}, "cat notes").err, "Permission denied");
  CHECK(world.run({"--profile", closed, "--allow-cwd"}, "cat notes").out == "kept\n");

  const std::string strict = world.write(world.outside + "/strict.json", R"({"commands": {"deny": ["touch"]}})");
  CHECK_STATUS(world.run({"--profile", strict}, "touch made"), 126);
  CHECK_FALSE(world.has("made"));
  CHECK_STATUS(world.run({"--profile", strict, "--allow-command", "touch"}, "touch made"), 0);
  CHECK(world.has("made"));
}

TEST_CASE("the footer gives a long flag whole, or not at all") {
  const World world;
  const std::string name(220, 'n');
  const std::string path = world.write(world.outside + "/" + name, "x");
  CHECK_HAS(world.run({}, "echo > " + path).err, "to allow: --allow-file " + path + "\n");
  const std::string longer = world.write(world.outside + "/d/" + join(Strings(5, name), "/"), "x");
  const std::string footer = world.run({}, "echo > " + longer).err;
  CHECK_HAS(footer, "outside the writable paths");
  CHECK_LACKS(footer, "to allow");
}

}  // namespace cordon::test
