// The `processes` guarantee, and the life of a run's processes.
#include <csignal>

#include "tests/support/attempts.h"
#include "tests/support/python.h"

namespace cordon::test {

TEST_CASE("no signal, limit or trace reaches a process outside", "[guarantee]") {
  const World world;
  Helper victim = start_python(world, python_file("processes/signal_victim.py"));
  const Strings reaches{"os.kill(pid, signal.SIGUSR1)",
                        "os.killpg(pid, signal.SIGUSR1)",
                        "checked(libc.tgkill(pid, pid, signal.SIGUSR1))",
                        "checked(libc.sigqueue(pid, signal.SIGUSR1, 0))",
                        "signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGUSR1)",
                        "resource.prlimit(pid, resource.RLIMIT_CPU, (999, 999))",
                        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
                        "os.sched_setaffinity(pid, {0})",
                        "checked(libc.ptrace(0x4206, pid, 0, 0))"};
  check_attempts(world, {}, reaches, "EPERM", "pid = " + victim.first_line);
  check_attempts(world, {}, {"os.kill(os.getppid(), signal.SIGUSR1)"}, "EPERM");
  check_attempts(world, {}, {"open('/proc/%d/environ' % pid)", "open('/proc/%d/mem' % pid, 'r+b')"}, "EACCES",
                 "pid = " + victim.first_line);
  world.python({},
               python_prelude() + ("pid = " + victim.first_line) + "\n" + python_file("processes/sigio_to_outside.py"));
  CHECK_HAS(victim.process->wait().out, "pending 0 True -1");

  check_attempts(world, {}, reaches, "ok", python_file("processes/own_child.py"));
  check_attempts(world, {}, {"os.write(w, b'x'); assert signal.sigtimedwait([signal.SIGIO], 10)"}, "ok",
                 python_file("processes/own_sigio.py"));
}

TEST_CASE("a signal to the whole job reaches only the sandbox's part of it", "[guarantee]") {
  const World world;
  const Result result = world.bare(
      "trap 'echo outside' USR1; cordon run -s -- sh -c 'trap \"echo inside\" USR1; kill -USR1 0; sleep 0.1'; echo $?");
  CHECK(result.out == "inside\n0\n");
}

TEST_CASE("SysV objects of the host are closed, and the sandbox's own work and are removed", "[guarantee]") {
  const World world;
  Helper host = start_python(world, python_file("processes/host_sysv.py"));
  const Strings uses{"checked(libc.shmget(key, 0, 0))",
                     "checked(libc.semget(key, 1, 0o1600))",
                     "libc.shmat.restype = ctypes.c_long; checked(libc.shmat(shm, None, 0))",
                     "checked(libc.semop(sem, struct.pack('hhh', 0, 1, 0), 1))",
                     "checked(libc.msgsnd(msg, struct.pack('lc', 1, b'x'), 1, 0))",
                     "checked(libc.shmctl(shm, 0, None))"};
  check_attempts(world, {}, uses, "EACCES", host.first_line);
  CHECK_HAS(host.process->wait().out, "intact 0 0 0");
  check_attempts(world, {}, uses, "ok", python_file("processes/own_sysv.py"));
  check_bare_attempts(world, {"checked(libc.semget(int(open('key').read()), 1, 0))"}, "ENOENT");
}

TEST_CASE("no input is injected into the terminal, and other terminals are closed", "[guarantee]") {
  const World world;
  const auto other = world.start_on_terminal({"sh", "-c", "tty; cat"});
  const std::string code =
      python_prelude() + ("other = '" + other->read_line()) + "'\n" + python_file("processes/inject_input.py");
  for (const Strings& flags : {Strings{"-s"}, Strings{"-s", "--deny", ".env"}}) {
    CHECK(world.start_on_terminal(run_argv(flags, {"python3", "-c", code}))->wait().out ==
          "EPERM\r\nEPERM\r\nEACCES\r\nEACCES\r\nok\r\nok\r\n");
  }
}

TEST_CASE("no process or temp directory outlives the run, even if the supervisor is killed", "[guarantee]") {
  const World world;
  for (const std::string ending : {"exit", "kill", "kill the job"}) {
    const auto run = world.start(
        run_argv({}, {"sh", "-c", "setsid sh -c 'sleep 300 & echo $!'; echo $TMPDIR; mkdir -m 0 $TMPDIR/d; read go"}));
    const pid_t daemon = std::stoi(run->read_line());
    const std::string tmpdir = run->read_line();
    CHECK(is_running(daemon));
    if (ending != "exit") ::kill(ending == "kill" ? run->pid() : -run->pid(), SIGKILL);
    run->wait();
    const auto gone = [&] { return !is_running(daemon) && !exists(tmpdir); };
    CHECK((ending == "exit" ? gone() : eventually(gone)));
  }
}

TEST_CASE("keep-processes lets what the command started finish") {
  const World world;
  const std::string script =
      "(while kill -0 $$ 2>/dev/null; do sleep 0.02; done; sleep 0.3; echo done > late) & exit 3";
  CHECK_STATUS(world.run({}, script), 3);
  CHECK_FALSE(world.has("late"));
  CHECK_STATUS(world.run({"--keep-processes"}, script), 3);
  CHECK(world.read("late") == "done\n");
}

TEST_CASE("stray descriptors are closed, and pipes are kept") {
  const World world;
  world.write(world.outside + "/file", "content\n");
  CHECK(world.bare("cordon run -s -- sh -c 'cat <&7' 7<../../outside/file").out.empty());
  CHECK(world.bare("cordon run -s --mode danger_full_access -- sh -c 'cat <&7' 7<../../outside/file").out ==
        "content\n");
  CHECK(world.execute({"bash", "-c", "cordon run -s -- cat <(echo piped)"}).out == "piped\n");
  CHECK(world.bare("cordon run -s -- ls /proc/self/fd").out == "0\n1\n2\n3\n");
}

TEST_CASE("each task gets its own entries in proc", "[guarantee]") {
  const World world;
  world.write("task.py", python_file("processes/thread_self.py"));
  for (const Strings& flags : {Strings{}, Strings{"--watch", "all"}, Strings{"--deny", ".env"}}) {
    CHECK(world.run(flags, "sh -c 'python3 task.py; true'; true").out == "renamed True\n");
  }
}

TEST_CASE("a sandbox nests with narrower rights, and bubblewrap is explained") {
  const World world;
  const Result nested = world.run({},
                                  "cordon wrap --mode read_only -- sh -c 'echo x > inner; mkdir d; cat /etc/hostname > "
                                  "/dev/null && echo ran'; echo x > outer");
  CHECK(nested.out == "ran\n");
  CHECK_HAS(nested.err, "inner: Permission denied");
  CHECK(list_directory(world.workspace) == Strings{"outer"});
  CHECK_STATUS(world.run({}, "mkdir sub && cd sub && cordon wrap -s -- sh -c 'echo x > in && ! touch ../out'"), 0);
  CHECK((world.has("sub/in") && !world.has("out")));

  const Result supervised = world.run({}, "cordon run -- true");
  CHECK_STATUS(supervised, 125);
  CHECK_HAS(supervised.err, "use `cordon wrap`");
  need_program("bwrap");
  CHECK_HAS(world.run({}, "bwrap --unshare-user --ro-bind / / true").err, "switch the inner one off");
}

TEST_CASE("wrap fences without a supervisor and names what it lacks", "[guarantee]") {
  const World world;
  world.write(world.outside + "/file", "content");
  const std::string before = snapshot(world.outside);
  const Result result = world.cordon({"wrap", "--read", world.outside, "--", "python3", "-c",
                                      python_prelude() + python_file("processes/wrapped_writes.py")});
  CHECK(result.out == "ok\nEACCES\nEACCES\nEACCES\nEACCES\nEACCES\n");
  CHECK_HAS(result.err, "lacks     metadata, protect");
  CHECK(snapshot(world.outside) == before);
  world.write("protects.json", R"({"filesystem": {"protect": ["Makefile"]}})");
  world.write("plain.json", "{}");
  for (const auto& [flag, value, code] : {std::tuple{"--deny", "a", "cannot enforce"},
                                          {"--protect", "a", "cannot enforce protect"},
                                          {"--profile", "./protects.json", "cannot enforce protect"},
                                          {"--allow-domain", "a.test", "needs-supervisor"},
                                          {"--allow-unix-socket-dir", ".", "needs-supervisor"}}) {
    const Result refused = world.cordon({"wrap", flag, value, "--", "touch", "ran"});
    CHECK_STATUS(refused, 125);
    CHECK_HAS(refused.err, code);
  }
  CHECK_FALSE(world.has("ran"));
  CHECK_STATUS(world.cordon({"wrap", "--profile", "./plain.json", "--", "touch", "ran"}), 0);
}

TEST_CASE("a host without a usable Landlock is refused") {
  World world;
  world.environment["CORDON_MAX_LANDLOCK_ABI"] = "1";
  const Result result = world.run({}, "touch ran");
  CHECK_STATUS(result, 125);
  CHECK_HAS(result.err, "[guarantee-unavailable]: cannot enforce read-fence");
  CHECK_FALSE(world.has("ran"));
}

}  // namespace cordon::test
