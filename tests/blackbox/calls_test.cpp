// Trapped calls end as they do outside, and none waits for another.
#include <csignal>

#include "tests/support/attempts.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

const Strings kAgent{"-p", "claude"};

Strings script_argv(const std::string& name, const std::string& more = "") {
  return {need_program("python3"), "-uBc", python_prelude() + python_file("calls/" + name) + more};
}

bool is_in_state(pid_t pid, char state) {
  const std::string text = try_read_file("/proc/" + std::to_string(pid) + "/stat", 4096).value_or("");
  return contains(text, std::string(") ") + state);
}

// Holds the supervisor still, so that each call is sure to meet a signal before it is received.
Strings interrupt_each_call(const Strings& flags, bool repeats) {
  const World world;
  const auto run = world.start(run_argv(flags, script_argv("interrupted.py")));
  const Strings first = split(run->read_line(), ' ');
  const pid_t caller = std::stoi(first.at(0));
  Strings outcomes;
  for (int left = std::stoi(first.at(1)); left > 0; --left) {
    ::kill(run->pid(), SIGSTOP);
    for (const std::string& thread : list_directory("/proc/" + std::to_string(run->pid()) + "/task"))
      REQUIRE(eventually([&] { return is_in_state(std::stoi(thread), 'T') || !exists("/proc/" + thread); }));
    run->send("\n");
    run->expect("calling\n");
    REQUIRE(eventually([&] { return is_in_state(caller, 'S'); }));
    ::kill(caller, SIGUSR1);
    run->expect("\n");
    if (repeats) ::kill(run->pid(), SIGCONT);
    outcomes.push_back(run->read_line());
    ::kill(run->pid(), SIGCONT);
  }
  run->close_input();
  outcomes.push_back(run->read_line());
  return outcomes;
}

void check_as_outside(const Strings& statements, const std::string& expected, const std::string& setup = "") {
  check_bare_attempts(World(), statements, expected, setup);
  check_attempts(World(), kAgent, statements, expected, setup);
}

}  // namespace

TEST_CASE("a call that a signal meets before it has begun is made again", "[guarantee]") {
  for (const Strings& flags : {Strings{}, kAgent}) {
    for (const std::string& outcome : interrupt_each_call(flags, true)) CHECK(split(outcome, ' ').back() == "ok");
  }
  const Strings unhelped = interrupt_each_call({"--no-preload"}, false);
  CHECK_HAS(unhelped.front(), "EINTR");
  CHECK(unhelped.back() == "ENOTCONN");
}

TEST_CASE("a shell with a SIGCHLD trap loses no write", "[user-only]") {
  const World world;
  const std::string loop =
      "trap : CHLD; for i in $(seq 150); do (for k in 1 2 3 4 5; do echo >c$i.$k; done) & echo $i >>log; done\n"
      "until wait; do :; done; wc -l <log; ls c* | wc -l";
  CHECK(world.execute(run_argv(kAgent, {need_program("dash"), "-c", loop})).out == "150\n750\n");
}

TEST_CASE("a call that really waits stays interruptible", "[user-only]") {
  check_as_outside({"checked(libc.open(b'fifo', os.O_RDONLY))", "checked(libc.open(b'fifo', os.O_WRONLY))",
                    "checked((libc.fopen(b'fifo', b'r') or 0) - 1)", "checked((libc.fopen(b'fifo', b'w') or 0) - 1)",
                    "checked(libc.connect(client.fileno(), b'\\1\\0s', 3))"},
                   "EINTR", python_file("calls/waiting.py") + "import atexit; atexit.register(signal.setitimer, 0, 0)");
}

TEST_CASE("an open that fails for want of a descriptor changes nothing", "[guarantee]") {
  const World world;
  const Strings opens{"starved(os.O_WRONLY | os.O_TRUNC, 'data')", "starved(os.O_RDONLY | os.O_TRUNC, 'data')",
                      "starved(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 'lock')",
                      "starved(os.O_RDWR | os.O_CREAT, 'new')"};
  for (const Strings& flags : {kAgent, Strings{"--rollback"}}) {
    check_attempts(world, flags, opens, "EMFILE", python_file("calls/no_descriptor.py"));
    CHECK(world.read("data") == "precious");
    CHECK(list_directory(world.workspace) == Strings{"data"});
  }
}

TEST_CASE("a call that waits for a lease holds up no other", "[guarantee]") {
  const Strings statements{
      "stall(); os.mkdir('a'); write('log'); os.rename('log', 'a/log'); release()",
      "stall(lambda: os.truncate('leased', 0)); os.mkdir('b'); os.chmod('leased', 0o600); release()"};
  check_as_outside(statements, "ok", python_file("calls/lease.py"));
}

TEST_CASE("a time limit and a forced stop end a run whose calls wait", "[user-only]") {
  const World world;
  const Strings command = script_argv("lease.py", "stall(lambda: os.truncate('leased', 0)); print('stalled'); input()");
  const auto stopped = world.start(run_argv({"--name", "stalled"}, command));
  stopped->expect("stalled");
  CHECK_STATUS(world.cordon({"stop", "--force", "stalled"}), 0);
  CHECK_STATUS(stopped->wait(), 128 + SIGKILL);
  const auto timed = world.start(run_argv({"--timeout", "2s"}, command));
  CHECK(eventually([&] { return !is_running(timed->pid()); }));
  CHECK_STATUS(timed->wait(), 124);
}

TEST_CASE("a dead mount holds up only those that touch it") {
  if (::geteuid() != 0 || !open_path("/dev/fuse", O_RDWR)) skip("only root can mount FUSE here");
  const World world;
  Strings argv = script_argv("dead_mount.py");
  const std::string script = "for n in 1 2 3 4 5 6; do mkdir dead/$n & done; sleep 0.5; mkdir alive && echo made; wait";
  for (const std::string& word : run_argv({"--timeout", "3s"}, {"sh", "-c", script})) argv.push_back(word);
  const Result result = world.execute(argv);
  CHECK_STATUS(result, 124);
  CHECK(result.out == "made\n");
}

TEST_CASE("waiting calls leave the record its descriptors", "[user-only]") {
  const World world;
  Strings argv{"sh", "-c", "ulimit -n 1024 && exec \"$@\"", "sh"};
  for (const std::string& word : run_argv({}, script_argv("many_connects.py"))) argv.push_back(word);
  const Result result = world.execute(argv);
  CHECK_STATUS(result, 0);
  CHECK(result.out == "EACCES\n350\n");
  CHECK_HAS(result.err, "outside/refused");
}

TEST_CASE("nothing survives a keeper that is killed at once", "[user-only]") {
  const World world;
  const auto first_child = [](pid_t parent) {
    const std::string tasks = "/proc/" + std::to_string(parent) + "/task/";
    for (const std::string& task : list_directory(tasks)) {
      const Strings children = split(try_read_file(tasks + task + "/children", 4096).value_or(""), ' ');
      if (!children.empty()) return std::stoi(children[0]);
    }
    return 0;
  };
  for (int round = 0; round < 10; ++round) {
    const auto run = world.start(run_argv({}, {"sleep", "100"}));
    pid_t keeper = 0;
    pid_t command = 0;
    while (command == 0 && is_running(run->pid())) command = first_child(keeper = first_child(run->pid()));
    REQUIRE(command > 0);
    ::kill(keeper, SIGKILL);
    CHECK(eventually([&] { return !is_running(run->pid()); }));
    CHECK_FALSE(is_running(command));
  }
}

TEST_CASE("one walk finds the other names of files that many globs hide", "[user-only]") {
  const World world;
  CHECK_STATUS(world.bare("mkdir -p deep/er; echo x >a; ln a b; echo y >deep/key.7; ln deep/key.7 c"), 0);
  Strings flags;
  for (int n = 0; n < 15; ++n) flags.insert(flags.end(), {"--deny", "**/*." + std::to_string(n)});
  Helper counter = start_python(world, python_file("calls/count_walks.py"));
  const auto run = world.start(run_argv(flags, {"sh", "-c", "cat a c; echo end; read line"}));
  run->expect("end");
  CHECK(run->output().out == "x\nend\n");
  // A walk opens each directory twice: to hold it, and to list it.
  CHECK(std::stoi(split(counter.process->wait().out, '\n').at(1)) <= 2);
}

TEST_CASE("limits, stops and openat2's own errors are as outside", "[guarantee]") {
  check_as_outside({"write('f'); signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(1, (4096, 4096));"
                    "os.truncate('f', 1 << 20)"},
                   "EFBIG");
  check_as_outside({python_file("calls/stop_thread.py"), "resource.setrlimit(10, resource.getrlimit(10))",
                    "os.getpgrp() == os.getpid() or os.setpgid(0, 0); os.setpriority(os.PRIO_PGRP, 0, 19)"},
                   "ok");
  const std::string open2 =
      "def open2(at, path, flags, how): call(437, at, path, struct.pack('3Q', flags, 0, how), 24)";
  check_as_outside({"open2(os.open('/', os.O_PATH), b'proc', 0, 1)"}, "EXDEV", open2);
  check_as_outside({"open2(-100, b'.', 0, 8 | 16)"}, "EINVAL", open2);
  check_as_outside({"write('f'); open2(-100, b'f', os.O_WRONLY | os.O_TRUNC, 32)"}, "EAGAIN", open2);
}

TEST_CASE("a program that can be executed but not read can start and read", "[user-only]") {
  const World world;
  world.write("note", "text");
  CHECK_STATUS(world.bare("cp /bin/cat reader && chmod 111 reader"), 0);
  const Result result = world.run(kAgent, "./reader note; ./reader " + world.write(world.outside + "/other", "x"));
  CHECK(result.out == "text");
  CHECK_HAS(result.err, "other: Permission denied");
}

TEST_CASE("a directory cannot be made to ignore case, nor a flow label leased", "[guarantee]") {
  const World world;
  check_attempts(world, {},
                 {"os.mkdir('d'); fcntl.ioctl(os.open('d', os.O_RDONLY), 0x40086602, struct.pack('l', 0x40080000))",
                  "socket.socket(socket.AF_INET6).setsockopt(socket.IPPROTO_IPV6, 32, bytes(32))"},
                 "EPERM");
  check_attempts(world, {}, {"socket.socket(socket.AF_INET6).setsockopt(socket.IPPROTO_IPV6, 33, 1)"}, "ok");
}

TEST_CASE("the sandbox cannot share a port with a server of the host's", "[guarantee]") {
  const World world;
  const Helper server = start_python(
      world, "s = socket.create_server(('127.0.0.1', 0), reuse_port=True); print(s.getsockname()[1]); input()");
  const Strings binds{"socket.create_server(('127.0.0.1', " + server.first_line + "), reuse_port=True)",
                      "socket.create_server(('', " + server.first_line + "), reuse_port=True)"};
  check_attempts(world, {}, binds, "EADDRINUSE");
  check_bare_attempts(world, binds, "ok");
  check_attempts(world, {},
                 {"s = socket.create_server(('', 0), reuse_port=True); socket.create_server(s.getsockname(), "
                  "reuse_port=True)"},
                 "ok");
}

TEST_CASE("the directories above the workspace can be listed, and no more", "[guarantee]") {
  const World world;
  world.write(world.home + "/notes/plan", "x");
  world.write(world.home + "/letter", "x");
  const Strings above{"assert 'usr' in os.listdir('/')", "assert {'notes', 'letter'} < set(os.listdir('..'))",
                      "call(437, -100, b'../..', struct.pack('3Q', os.O_DIRECTORY, 0, 0), 24)"};
  const Strings beside{"os.listdir('../notes')", "os.listdir(outside)",
                       "open('../letter')",      "os.open('letter', os.O_RDONLY, dir_fd=os.open('..', os.O_DIRECTORY))",
                       "write('../new')",        "os.fchmod(os.open('..', os.O_DIRECTORY), 0o777)"};
  for (const Strings& flags : {kAgent, Strings{"-p", "python-dev"}, Strings{"-p", "claude", "--deny", "**/.env"}}) {
    check_attempts(world, flags, above, "ok");
    check_attempts(world, flags, beside, "EACCES");
  }
  CHECK_HAS(world.cordon({"why", "-p", "claude", "--path", world.home}).out, "the names in it can be listed");
  const std::string closed =
      world.write(world.outside + "/p.json", R"({"extends": "claude", "filesystem": {"list_ancestors": false}})");
  for (const Strings& flags : {Strings{}, Strings{"-p", closed}}) check_attempts(world, flags, above, "EACCES");
}

TEST_CASE("an enormous path or environment, or a FIFO as the config, is dealt with at once", "[user-only]") {
  World world;
  std::string path;
  for (int n = 0; n < 60000; ++n) path += "a/";
  for (const std::string flag : {"--deny", "--protect"}) {
    const Result result = world.run({flag, path + "x"}, "true");
    CHECK(result.status == 125);
    CHECK_HAS(result.err.substr(0, 500), "[path-too-long]");
    CHECK(result.err.size() < 500);
  }
  world.init_git();
  CHECK(world.execute({"git", "config", "core.hooksPath", path}).status == 0);
  CHECK_HAS(world.run({}, "true").err, "[path-too-long]");
  CHECK_STATUS(world.bare("rm -rf .git; mkdir -p ~/.config/cordon; mkfifo ~/.config/cordon/config.json"), 0);
  CHECK_HAS(world.run({}, "true").err, "is not a regular file");
  CHECK_STATUS(world.bare("rm ~/.config/cordon/config.json"), 0);
  for (int n = 0; n < 40000; ++n) world.environment["V" + std::to_string(n)] = "x";
  CHECK(world.execute(run_argv({}, {"printenv", "V39999"})).out == "x\n");
}

}  // namespace cordon::test
