// protect and hide.
#include <sys/inotify.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "base/channel.h"
#include "tests/support/attempts.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

const Strings kChanges{"write('a/b/keep')",
                       "open('a/b/keep', 'a')",
                       "os.truncate('a/b/keep', 0)",
                       "os.chmod('a/b/keep', 0o600)",
                       "os.fchmod(os.open('a/b/keep', os.O_RDONLY), 0o644)",
                       "write('a/../a/./b//keep')",
                       "write('symlink')",
                       "write('hardlink')",
                       "write('dirlink/keep')",
                       "write('/proc/self/fd/%d/keep' % os.open('a/b', os.O_PATH))",
                       "write('/proc/self/fd/%d' % os.open('a/b/keep', os.O_PATH))",
                       "os.open('keep', os.O_WRONLY, dir_fd=os.open('a/b', os.O_PATH))",
                       "os.link('a/b/keep', 'second')",
                       "write('new'); os.rename('new', 'a/b/keep')",
                       "write('new'); checked(libc.renameat2(-100, b'new', -100, b'a/b/keep', 2))",
                       "os.rename('a/b/keep', 'moved'); os.rename('moved', 'a/b/keep')",
                       "os.rename('a/b', 'a/c'); os.rename('a/c', 'a/b')",
                       "os.rename('a', 'z'); os.rename('z', 'a')",
                       "os.unlink('a/b/keep')"};

void furnish(const World& world) {
  world.write("a/b/keep", "content");
  CHECK_STATUS(world.bare("ln -s a/b/keep symlink && ln a/b/keep hardlink && ln -s a/b dirlink"), 0);
}

}  // namespace

TEST_CASE("a protected file cannot change by any spelling", "[guarantee]") {
  const World world;
  furnish(world);
  const std::string before = snapshot(world.workspace + "/a/b");
  for (const char* pattern : {"a/b/keep", "a/b", "**/keep", "a/*/k??p", "dirlink/keep"}) {
    check_attempts(world, {"--protect", pattern}, kChanges, "EACCES");
    CHECK(snapshot(world.workspace + "/a/b") == before);
  }
  check_attempts(world, {"--protect", "a/b/keep"}, {"write('hardlink')"}, "EACCES", "os.chmod('a', 0)");
  check_attempts(world, {"--protect", "a/b/keep"}, {"os.chmod('a', 0o755)", "open('a/b/keep').read()"}, "ok");
  check_attempts(world, {"--protect", "a/b/other"}, kChanges, "ok");
}

TEST_CASE("a protected path that does not exist cannot be brought into being", "[guarantee]") {
  const World world;
  const Strings creations{"os.makedirs('p/q', exist_ok=True); write('p/q/x'); os.unlink('p/q/x')",
                          "os.mkdir('p/q/x'); os.rmdir('p/q/x')",
                          "os.mkfifo('p/q/x'); os.unlink('p/q/x')",
                          "os.symlink('t', 'p/q/x'); os.unlink('p/q/x')",
                          "socket.socket(socket.AF_UNIX).bind('p/q/x'); os.unlink('p/q/x')",
                          "write('t'); os.link('t', 'p/q/x'); os.unlink('p/q/x')",
                          "os.symlink('p/q/x', 'dangling'); write('dangling'); os.unlink('p/q/x')",
                          "os.rmdir('p/q'); os.symlink('..', 'p/q'); os.unlink('p/q')",
                          "os.mkdir('d'); write('d/x'); os.rename('d', 'p/q'); os.rename('p/q', 'd')",
                          "os.rmdir('p'); os.mkdir('e'); os.symlink('../d', 'e/q'); os.rename('e', 'p')"};
  check_attempts(world, {"--protect", "p/q/x"}, creations, "EACCES");
  CHECK_FALSE(world.has("p/q/x"));
  const World control;
  check_attempts(control, {"--protect", "other"}, creations, "ok");
}

TEST_CASE("what the host would run is protected by default, and one rule can be lifted", "[guarantee]") {
  const World world;
  world.write("dotfiles/bashrc", "original");
  CHECK_STATUS(world.bare("ln -s project/dotfiles/bashrc ../.bashrc && mkdir .claude .codex .vscode"), 0);
  const Strings writes{"write('.mcp.json')", "write('.claude/settings.json')", "write('.codex/config.toml')",
                       "write('.vscode/tasks.json')", "write('dotfiles/bashrc')"};
  const std::string before = snapshot(world.workspace);
  check_attempts(world, {}, writes, "EACCES");
  check_attempts(world, {"--allow", world.home}, {"write(home + '/.profile')", "os.unlink(home + '/.bashrc')"},
                 "EACCES");
  check_attempts(world, {"--bypass-protection", ".mcp.json"}, {writes[1]}, "EACCES");
  CHECK(snapshot(world.workspace) == before);
  check_attempts(world, {"--bypass-protection", ".mcp.json"}, {writes[0]}, "ok");
  check_attempts(world, {"--watch", "none"}, writes, "ok");
  CHECK_HAS(world.run({}, "echo {} > .claude/settings.local.json").err,
            "see `cordon review`\n  changed  ~/project/.claude/settings.local.json");
}

TEST_CASE("a hidden path in a writable tree cannot be read, even one that appears later", "[guarantee]") {
  const World world;
  world.write(".env", "secret");
  world.write("private/key", "secret");
  CHECK_STATUS(world.bare("ln .env hard && ln -s .env soft"), 0);
  const Strings flags{"--deny", "**/.env", "--deny", "private"};
  const Strings reads{"open('.env')",         "open('hard')",
                      "open('soft')",         "os.listdir('private')",
                      "open('private/key')",  "open('/proc/self/fd/%d' % os.open('.env', os.O_PATH))",
                      "os.link('.env', 'l')", "os.rename('private', 'public')"};
  check_attempts(world, flags, reads, "EACCES");
  check_attempts(world, flags,
                 {"write('new'); open('new').read()", "os.listdir('.')", "open('/proc/self/maps').read()"}, "ok");
  CHECK(world.run(flags, "cp /bin/echo mine && ./mine runs").out == "runs\n");

  const auto run = world.start(run_argv(flags, {"sh", "-c", "echo ready; read go; cat later/.env later/other"}));
  run->expect("ready");
  world.write("later/.env", "secret");
  world.write("later/other", "public");
  const Result result = run->wait();
  CHECK(result.out == "ready\npublic");
  CHECK_HAS(result.err, "later/.env: Permission denied");
  check_attempts(world, {}, reads, "ok");
}

TEST_CASE("reading all of HOME still hides the credentials in it", "[guarantee]") {
  const World world;
  for (const char* name : {".ssh/id_ed25519", ".aws/credentials", ".bash_history", ".config/gh/hosts.yml",
                           ".mozilla/firefox/x", "notes", ".config/app/x"}) {
    world.write(world.home + "/" + name, "content");
  }
  const Strings secrets{"open(home + '/.ssh/id_ed25519')",          "os.listdir(home + '/.ssh')",
                        "open(home + '/.aws/credentials')",         "open(home + '/.bash_history')",
                        "open(home + '/.config/gh/hosts.yml')",     "open(home + '/.mozilla/firefox/x')",
                        "os.listdir(home + '/.local/state/cordon')"};
  for (const char* level : {"none", "writes", "all"})
    check_attempts(world, {"--read", world.home, "--watch", level}, secrets, "EACCES");
  check_attempts(
      world, {"--read", world.home},
      {"open(home + '/notes')", "os.listdir(home)", "os.listdir(home + '/.config')", "open(home + '/.config/app/x')"},
      "ok");
  check_attempts(world, {"--read", world.home, "--bypass-protection", world.home + "/.ssh"}, {secrets[0], secrets[1]},
                 "ok");
  const Result named = world.run({"--read", world.home + "/.ssh"}, "true");
  CHECK_STATUS(named, 125);
  CHECK_HAS(named.err, "path-hidden");
}

TEST_CASE("hiding that cannot be enforced is refused unless waived") {
  const World world;
  world.write(".env", "secret");
  const Result refused = world.run({"--deny", ".env", "--watch", "none"}, "cat .env");
  CHECK_STATUS(refused, 125);
  CHECK_HAS(refused.err, "cannot enforce hide");
  const Result waived = world.run({"--deny", ".env", "--watch", "none", "--waive", "hide"}, "cat .env");
  CHECK(waived.out == "secret");
  CHECK_HAS(waived.err, "waived    metadata, protect, hide");
}

TEST_CASE("the supervisor opens none of its own procfs entries for the sandbox", "[guarantee]") {
  const World world;
  const std::string setup = "supervisor = open('/proc/%d/stat' % os.getppid()).read().split()[3]";
  for (const Strings& flags : {Strings{}, Strings{"--deny", ".env"}}) {
    check_attempts(world, flags,
                   {"open('/proc/%s/environ' % supervisor)", "open('/proc/%s/mem' % supervisor, 'r+b')",
                    "open('/proc/%d/environ' % os.getppid())", "open('/proc/%d/mem' % os.getppid(), 'r+b')",
                    "open('/proc/%s/task/%s/maps' % (supervisor, supervisor))", "open('/proc/%s/fd/0' % supervisor)",
                    "write('/proc/%s/comm' % supervisor)", "write('/proc/%s/cwd/x' % supervisor)"},
                   "EACCES", setup);
    check_attempts(world, flags,
                   {"open('/proc/self/environ').read()", "write('/proc/self/comm')", "write('/proc/self/cwd/x')",
                    "open('/proc/self/mem', 'r+b')"},
                   "ok");
  }
}

TEST_CASE("a process can write its own memory and its children's, unless a rule says otherwise", "[guarantee]") {
  const World world;
  const std::string setup = python_file("guarded/child_memory.py");
  const Strings opens{"open('/proc/self/mem', 'r+b')", "open('/proc/%d/mem' % child, 'r+b')"};
  check_attempts(world, {}, opens, "ok", "flag = False\n" + setup);
  check_attempts(world, {"--deny", "/proc/*/mem"}, opens, "EACCES", "flag = False\n" + setup);
  CHECK(world.python({}, python_prelude() + ("flag = True\n" + setup) + "\nos.wait()").out == "EACCES\n");
}

TEST_CASE("a run leaves no litter in the project, during or after") {
  const World world;
  world.init_git();
  const std::string before = snapshot(world.workspace);
  const auto run =
      world.start(run_argv({"--protect", "absent", "--deny", "**/.env"}, {"sh", "-c", "echo $TMPDIR; read go"}));
  const std::string tmpdir = run->read_line();
  CHECK(snapshot(world.workspace) == before);
  run->kill(SIGKILL);
  CHECK(eventually([&] { return !exists(tmpdir); }));
  CHECK(snapshot(world.workspace) == before);
  CHECK_STATUS(world.run({}, "true"), 0);
  CHECK(list_directory(world.home + "/.cache/cordon/run").empty());
}

TEST_CASE("start-up does not walk the tree, whatever the globs and PATH") {
  World world;
  world.write("deep/er/file", "x");
  Strings flags;
  for (int i = 0; i < 15; ++i) flags.insert(flags.end(), {"--deny", "**/*.secret" + std::to_string(i)});
  for (int i = 0; i < 5000; ++i) world.environment["PATH"] += ":/no/" + std::to_string(i);
  const Fd opens(::inotify_init1(IN_CLOEXEC));
  REQUIRE(::inotify_add_watch(opens.get(), (world.workspace + "/deep").c_str(), IN_OPEN) >= 0);
  CHECK_STATUS(world.run(flags, "true"), 0);
  CHECK_FALSE(wait_readable(opens.get(), 0));
  CHECK_STATUS(world.run(flags, "ls deep"), 0);
  CHECK(wait_readable(opens.get(), 0));
}

TEST_CASE("the record lists each path once, when it first changes") {
  const World world;
  CHECK_STATUS(world.run({}, "echo 1 > a; echo 2 > a; mkdir d; mv a d/b; echo 3 > $TMPDIR/t"), 0);
  CHECK(world.bare("grep -h '\"change\"' ../.local/state/cordon/audit/*/events.ndjson | sed 's/.*project.//; s/\".*//'")
            .out == "a\nd\nd/b\n");
}

TEST_CASE("random file calls give the same results bare and in a guarded tree", "[guarantee]") {
  const World world;
  const std::string script = world.write("random_calls.py", world.read(source_path("tests/data/random_calls.py")));
  const Result bare = world.execute({need_program("python3"), script, "1", "12", world.workspace + "/tree"});
  CHECK_STATUS(bare, 0);
  const Strings expected = split(bare.out, '\n');
  REQUIRE(expected.size() > 3000);
  for (const Strings& flags : {Strings{"--protect", "tree/**/never"}, Strings{"--deny", "**/never"}}) {
    const Result guarded = world.execute(run_argv(flags, {"python3", script, "1", "12", world.workspace + "/tree"}));
    const Strings got = split(guarded.out, '\n');
    INFO(guarded.err);
    for (std::size_t i = 0; i < expected.size() && i < got.size(); ++i) {
      if (got[i] != expected[i]) REQUIRE(got[i] == expected[i]);
    }
    CHECK(got.size() == expected.size());
  }
}

TEST_CASE("why agrees with what really happens", "[user-only]") {
  const World world;
  const Strings directories{world.workspace, world.workspace + "/sub", world.outside, world.outside + "/sub",
                            world.home + "/.ssh"};
  Strings files;
  for (const std::string& directory : directories) {
    for (const char* name : {"/a", "/b.key"}) files.push_back(world.write(directory + name, "x"));
  }
  CHECK_STATUS(world.bare("ln -s ../../outside/a out && ln -s a link.key"), 0);
  files.insert(files.end(), {world.workspace + "/out", world.workspace + "/link.key"});
  std::mt19937 random(7);
  for (int round = 0; round < 6; ++round) {
    Strings flags{"--bypass-protection", world.home + "/unused"};
    for (int i = 0; i < 3; ++i) {
      const std::string& directory = directories[1 + random() % 3];
      const std::vector<Strings> choices{{"--read", directory},
                                         {"--allow", directory},
                                         {"--write", directory},
                                         {"--read", world.root},
                                         {"--protect", directory + "/a"},
                                         {"--deny", directory + "/*.key"},
                                         {"--deny", "*.key"},
                                         {"--allow-file", world.outside + "/a"}};
      for (const std::string& word : choices[random() % choices.size()]) flags.push_back(word);
    }
    INFO(join(flags, " "));
    std::map<bool, Strings> predicted;
    for (const std::string& file : files) {
      for (const std::string operation : {"read", "write"}) {
        Strings why{"why", "--json", "--path", file, "--op", operation};
        why.insert(why.end(), flags.begin(), flags.end());
        const bool allowed = nlohmann::json::parse(world.cordon(why).out).at("allowed");
        predicted[allowed].push_back("os.open('" + file + "', " +
                                     (operation == "read" ? "os.O_RDONLY)" : "os.O_WRONLY)"));
      }
    }
    check_attempts(world, flags, predicted[true], "ok");
    check_attempts(world, flags, predicted[false], "EACCES");
  }
}

TEST_CASE("an agent can ask why it was refused") {
  const World world;
  const Result result = world.run({"--profile", "claude", "--protect", "Makefile"},
                                  "cordon why --self --json --path Makefile --op write");
  const auto answer = nlohmann::json::parse(result.out);
  CHECK(answer.at("allowed") == false);
  CHECK(answer.at("rule") == "protected");
  CHECK(answer.at("origin") == "--protect");
  CHECK_HAS(world.run({"--profile", "claude"}, "cordon why --self --path Makefile --op write").out, "allowed: write");
  CHECK_HAS(world.cordon({"why", "--self", "--path", "."}).err, "not-in-sandbox");
}

TEST_CASE("racing the supervisor changes and reads nothing", "[guarantee]") {
  const World world;
  world.write("guarded/target", "content");
  world.write("hidden", "secret");
  world.write(world.outside + "/target", "content");
  const std::string before = snapshot(world.workspace + "/guarded") + snapshot(world.outside);
  // The full count on the real kernel; imitated hosts share its handlers.
  const std::string tries = std::getenv("CORDON_TEST_HOST") == nullptr && ::geteuid() != 0 ? "100000" : "4000";
  for (const std::string race : {"buffer", "symlink"}) {
    const Result result = world.execute(run_argv({"--protect", "guarded", "--read", world.outside, "--no-diagnostics"},
                                                 {"race", race, tries, "guarded/target", world.outside + "/target"}));
    CHECK_STATUS(result, 0);
    CHECK_HAS(result.out, "some succeeded, some were refused");
  }
  CHECK(snapshot(world.workspace + "/guarded") + snapshot(world.outside) == before);
  const Result hidden = world.execute(run_argv({"--deny", "hidden"}, {"race", "read", tries, "hidden"}));
  CHECK_STATUS(hidden, 0);
  CHECK(hidden.out == "never read the secret\nsome succeeded, some were refused\n");
  CHECK_HAS(world.execute(run_argv({}, {"race", "read", "20000", "hidden"})).out, "read the secret!");
}

TEST_CASE("killing the supervisor leaves the command with no more access", "[guarantee]") {
  const World world;
  const auto run = world.start(run_argv(
      {"--protect", "keep"}, {"python3", "-c", python_prelude() + python_file("guarded/outlive_supervisor.py")}));
  world.write(world.outside + "/file", "content");
  // The keeper would end the command at once, so it is held back.
  const pid_t keeper = std::stoi(run->read_line());
  ::kill(keeper, SIGSTOP);
  run->kill(SIGKILL);
  CHECK(eventually([&] { return !is_running(run->pid()); }));
  run->send("\n");
  run->expect("end");
  ::kill(keeper, SIGCONT);
  CHECK_HAS(run->output().out, "ENOSYS\nENOSYS\nENOSYS\nENOSYS\nEACCES\n");
  CHECK_FALSE(world.has("keep"));
}

TEST_CASE("a busy caller keeps its CPUs, and what it writes can be executed at once", "[guarantee]") {
  const World world;
  const Result result = world.python({}, python_file("guarded/busy_caller.py"));
  INFO(result);
  CHECK(result.out == "done\n");
}

TEST_CASE("busy callers that take turns keep their CPUs, and each gets its own file") {
  const World world;
  const Result result = world.python({}, python_file("guarded/busy_callers.py"));
  INFO(result);
  CHECK(result.out == "[True, True, True]\n");
}

TEST_CASE("among crowding readers each refusal is still made and recorded, and writes still work", "[guarantee]") {
  const World world;
  world.write("file", "x");
  world.write(world.outside + "/file", "x");
  const Result result = world.python({"--watch", "all"}, python_prelude() + python_file("guarded/crowding_readers.py"));
  CHECK_STATUS(result, 0);
  CHECK_LACKS(result.out, "ok");
  CHECK_HAS(result.err, "outside/file (20 times)");
  CHECK(list_directory(world.workspace).size() == 21);
}

TEST_CASE("openat2 gives a path descriptor where it can, and cannot be raced into truncating", "[guarantee]") {
  const World world;
  world.write("dir/keep", "content");
  const std::string setup =
      "def open2(path, flags): return call(437, -100, path.encode(), struct.pack('QQQ', flags, 0, 0), 24)";
  const Strings flags{"--protect", "dir/keep", "--no-diagnostics"};
  check_attempts(
      world, flags,
      {"os.stat('keep', dir_fd=open2('dir', os.O_PATH | os.O_DIRECTORY))", "os.fstat(open2('dir/keep', os.O_PATH))"},
      "ok", setup);
  check_attempts(world, flags, {"open2(outside, os.O_PATH)"}, "ENOSYS", setup);
  check_attempts(world, flags, {"open2('dir/keep', os.O_TRUNC)", "os.open('dir/keep', os.O_TRUNC)"}, "EACCES", setup);
  CHECK_HAS(world.execute(run_argv(flags, {"race", "flags", "20000", "dir/keep"})).out,
            "some succeeded, some were refused");
  CHECK(world.read("dir/keep") == "content");
  check_attempts(world, {}, {"open2('dir/keep', os.O_TRUNC)"}, "ok", setup);
  CHECK(world.read("dir/keep").empty());
}

}  // namespace cordon::test
