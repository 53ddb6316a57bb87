#include <sys/stat.h>

#include "tests/support/live.h"
#include "tests/support/live_shell.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

const Strings kWatched{"--watch", "all"};

void check_denied(const Result& result) {
  INFO(result);
  CHECK(result.status != 0);
  CHECK_HAS(result.out, "Permission denied");
}

void check_error(const Result& result, const std::string& code) {
  INFO(result);
  CHECK(result.status != 0);
  CHECK_HAS(result.err, "[" + code + "]");
}

}  // namespace

TEST_CASE("a live grant opens a path until it is revoked, and nothing beside it", "[guarantee]") {
  LiveWorld world;
  const std::string notes = world.outside + "/notes";
  world.write(notes + "/a", "a\n");
  world.write(world.outside + "/beside", "b\n");
  world.write("mine", "mine\n");
  LiveShell shell(world, kWatched);
  check_denied(shell("cat " + notes + "/a"));

  CHECK_STATUS(world.cordon({"allow", "--read", notes}), 0);
  CHECK(shell("cat " + notes + "/a; ls " + notes).out == "a\na\n");
  check_denied(shell("echo x > " + notes + "/a"));
  check_denied(shell("cat " + world.outside + "/beside"));

  CHECK_STATUS(world.cordon({"allow", "--allow", notes}), 0);
  CHECK_STATUS(shell("cd " + notes +
                     " && umask 027 && mkdir d && echo n > d/n && sed -i s/a/b/ a && ln -s a l && rm l && "
                     "python3 -c 'import os; os.rename(\"" +
                     world.workspace + "/mine\", \"mine\")'"),
               0);
  CHECK(world.bare("cd " + notes + "; cat a mine; stat -c %a d d/n").out == "b\nmine\n750\n640\n");
  check_denied(shell("echo x > " + world.outside + "/beside"));
  CHECK(world.query({"allow", "--list"})["grants"].size() == 2);

  CHECK_HAS(world.cordon({"allow", "--revoke", "--allow", notes}).out, "already open stays open");
  check_denied(shell("echo x > " + notes + "/a"));
  CHECK(shell("cat " + notes + "/a").out == "b\n");
  CHECK_STATUS(world.cordon({"allow", "--revoke", "--all"}), 0);
  check_denied(shell("cat " + notes + "/a"));
  check_error(world.cordon({"allow", "--revoke", "--read", notes}), "no-such-grant");
  CHECK(world.read(world.outside + "/beside") == "b\n");
  shell.end();
  CHECK(world.events("grant").size() == 2);
  CHECK(world.events("revoke").size() == 2);
  CHECK_HAS(world.cordon({"audit", "show", "--last"}).out, "allowed --read " + notes);
}

TEST_CASE("a live grant leaves hidden and protected paths and cordon's own as they were", "[guarantee]") {
  World world;
  const std::string key = world.write(world.home + "/.ssh/id_ed25519", "s3cret");
  world.write(world.home + "/.ssh/known_hosts", "known\n");
  world.write(world.home + "/.bashrc", "");
  LiveShell shell(world, {"--watch", "all", "--protect", "kept"});
  check_error(world.cordon({"allow", "--read-file", key}), "path-hidden");
  check_error(world.cordon({"allow", "--read", world.state}), "path-hidden");
  check_error(world.cordon({"allow", "--bypass-protection", world.state, "--read", world.state}), "cannot-bypass");
  check_error(world.cordon({"allow", "--allow-unix-socket", world.state + "/sessions/x.sock"}), "path-hidden");
  check_error(world.cordon({"allow", "--bypass-protection", "kept"}), "cannot-bypass");
  CHECK_STATUS(shell("ln -s " + world.outside + " docs"), 0);
  check_error(world.cordon({"allow", "--allow", "docs"}), "path-through-symlink");

  CHECK_STATUS(world.cordon({"allow", "--allow", world.home}), 0);
  CHECK_STATUS(shell("echo x > ~/plain"), 0);
  for (const char* attempt : {"cat ~/.ssh/id_ed25519", "ls ~/.local/state/cordon", "mv ~/.ssh ~/s", "mv ~/.local ~/l",
                              "echo x >> ~/.bashrc", "mkdir -p ~/.config/cordon", "echo x > kept"})
    check_denied(shell(attempt));

  CHECK_STATUS(world.cordon({"allow", "--bypass-protection", "~/.ssh/known_hosts", "--bypass-protection", ".mcp.json"}),
               0);
  CHECK(shell("cat ~/.ssh/known_hosts").out == "known\n");
  // The path that was lifted is not looked up again when the policy next changes.
  CHECK_STATUS(shell("ln -s ~/.ssh .mcp.json"), 0);
  CHECK_STATUS(world.cordon({"allow", "--open-port", "1"}), 0);
  check_denied(shell("cat " + key));
  CHECK(world.read(world.home + "/.bashrc").empty());
}

TEST_CASE("no sandbox can widen a run") {
  World world;
  const std::string file = world.write(world.outside + "/a", "a\n");
  LiveShell shell(world, {"--watch", "all", "--name", "first"});
  CHECK_HAS(shell("cordon allow --read-file " + file).out, "not-the-owner");
  CHECK_HAS(shell("cordon allow --always --read-file " + file).out, "not-the-owner");
  CHECK(world.cordon({"wrap", "--waive", "all", "--", "cordon", "allow", "first", "--read-file", file}).status != 0);
  check_denied(shell("cat " + file));
  CHECK_STATUS(world.cordon({"allow", "first", "--read-file", file}), 0);
  CHECK(shell("cat " + file).out == "a\n");
}

TEST_CASE("a host can be allowed in a run that began with the network off", "[guarantee]") {
  NetworkLab lab;
  LiveShell shell(lab, {"--deny-domain", "sub.api.test"});
  const std::string fetch = "curl -sS -o /dev/null -w '%{http_code}' https://";
  CHECK(shell(fetch + "api.test/").status != 0);
  CHECK_LACKS(lab.seen(), "api.test");
  CHECK_STATUS(lab.cordon({"allow", "--allow-domain", "api.test"}), 0);
  CHECK(shell(fetch + "api.test/").out == "200");
  CHECK(shell(fetch + "other.test/").status != 0);
  CHECK_LACKS(lab.seen(), "other.test");
  check_error(lab.cordon({"allow", "--allow-domain", "sub.api.test"}), "host-denied");
  check_error(lab.cordon({"allow", "--allow-domain", "not a host"}), "bad-host");
  CHECK_HAS(lab.cordon({"allow", "--allow-domain", "https://other.test/a/**"}).err, "restart: ");
  CHECK(shell(fetch + "other.test/a/b").status != 0);
  CHECK_STATUS(lab.cordon({"allow", "--revoke", "--allow-domain", "api.test"}), 0);
  CHECK(shell(fetch + "api.test/").status != 0);
}

TEST_CASE("what cannot take effect live is said at once, with a restart that works", "[user-only]") {
  World world;
  const std::string tool = world.write(world.outside + "/tool", "#!/bin/sh\necho ran\n", 0755);
  world.environment["MY_TOKEN"] = "made-up";
  const std::string script = "read line || { " + tool + "; echo $MY_TOKEN; }";
  const auto restart_of = [](const std::string& text) { return pieces_between(text, "restart: ", "\n").at(0); };
  const auto run = world.start(run_argv({"-s"}, {"sh", "-c", "echo up; " + script}));
  run->expect("up");
  check_error(world.cordon({"allow", "--read", world.outside}), "needs-restart");
  const Result both = world.cordon({"allow", "--env", "MY_TOKEN", "--read-file", tool, "--open-port", "1"});
  check_error(both, "needs-restart");
  CHECK_HAS(world.cordon({"allow", "--list"}).out, "nothing is allowed");
  CHECK_HAS(world.cordon({"allow", "--allow", world.outside}).out, "changed but not read");
  run->wait();
  CHECK(world.bare(restart_of(both.err) + " </dev/null").out == "up\nran\nmade-up\n");

  LiveShell shell(world, kWatched);
  CHECK_HAS(world.cordon({"allow", "--read-file", tool}).out, "read but not executed");
  check_denied(shell(tool));
  CHECK_HAS(shell("cordon why --recent").out, "restart cordon with `--read-file " + tool + "`");
}

TEST_CASE("a grant can be saved for the workspace, with or without a run", "[user-only]") {
  LiveWorld world;
  const std::string file = world.write(world.outside + "/a", "a\n");
  check_error(world.cordon({"allow", "--read", file}), "no-such-run");
  CHECK_STATUS(world.cordon({"allow", "--always", "--bypass-protection", ".mcp.json", "--open-port", "5432"}), 0);
  {
    LiveShell shell(world, kWatched);
    CHECK_STATUS(shell("echo {} > .mcp.json"), 0);
    CHECK(world.query({"allow", "--always", "--read", file})["grants"][0]["scope"] == "always");
    CHECK(shell("cat " + file).out == "a\n");
    shell.end();
  }
  CHECK(world.run({}, "cat " + file).out == "a\n");
  CHECK_HAS(world.cordon({"why", "--host", "127.0.0.1:5432"}).out, "saved approval");
  CHECK_LACKS(world.cordon({"wrap", "--", "true"}).err, "single ports");
  CHECK(
      world.run({"--workdir", world.write(world.home + "/other/f", "").substr(0, world.home.size() + 6)}, "cat " + file)
          .status != 0);
  CHECK(world.query({"allow", "--list"})["grants"].size() == 3);
  CHECK_STATUS(world.cordon({"allow", "--revoke", "--read", file}), 0);
  CHECK(world.run({}, "cat " + file).status != 0);
  CHECK(world.query({"allow", "--list"})["grants"].size() == 2);
}

TEST_CASE("another project's saved grants change only if its run is named", "[user-only]") {
  LiveWorld world;
  CHECK_STATUS(world.bare("git init -q ~/other && cordon allow --always --open-port 5432"), 0);
  LiveShell shell(world, {"--name", "first"});
  check_error(world.bare("cd ~/other && cordon allow --revoke --all"), "ambiguous-run");
  check_error(world.bare("cd ~/other && cordon allow --always --open-port 6379"), "ambiguous-run");
  CHECK(world.query({"allow", "--list"})["grants"].size() == 1);
  CHECK_STATUS(world.bare("cd ~/other && cordon allow first --revoke --all"), 0);
  CHECK(world.query({"allow", "--list"})["grants"].empty());
}

TEST_CASE("with no flags, allow lists a run's refusals to pick from", "[user-only]") {
  LiveWorld world;
  const std::string a = world.write(world.outside + "/a", "a\n");
  const std::string b = world.write(world.outside + "/b", "b\n");
  world.write(world.home + "/other/f", "");
  LiveShell shell(world, kWatched);
  LiveShell elsewhere(world, {"--workdir", world.home + "/other"});
  check_error(world.bare("cd .. && cordon allow"), "ambiguous-run");
  shell("cat " + a + " " + b + "; echo > .mcp.json");
  CHECK(world.query({"allow"})["refusals"].size() == 3);

  const auto picker = world.start_on_terminal({"cordon", "allow"});
  picker->expect("  3  read " + a);
  picker->expect("Return for none: ");
  picker->send("3\n");
  CHECK_STATUS(picker->wait(), 0);
  CHECK(shell("cat " + a).out == "a\n");
  check_denied(shell("cat " + b));
  CHECK(world.query({"allow"})["refusals"].size() == 2);

  CHECK_STATUS(world.cordon({"allow", "--yes"}), 0);
  CHECK(shell("cat " + b).out == "b\n");
  check_denied(shell("echo > .mcp.json"));
}

TEST_CASE("an approval names the program, covers a read that opens twice, and can be revoked", "[user-only]") {
  LiveWorld world;
  const std::string file = world.write(world.outside + "/a", "a\n");
  const std::string code =
      "import ctypes, sys, threading\n"
      "def work(): ctypes.CDLL(None).prctl(15, b'Pool 0'); open(sys.argv[1]).close(); print(open(sys.argv[1]).read())\n"
      "thread = threading.Thread(target=work); thread.start(); thread.join()";
  const auto run = world.start(run_argv({"--capability-elevation"}, {"python3", "-c", code, file}));
  CHECK(world.requests()[0]["asker"].get<std::string>().starts_with("python3 (pid "));
  CHECK_STATUS(world.cordon({"approve", "--yes"}), 0);
  CHECK(run->wait().out == "a\n\n");

  const auto shell =
      world.start(run_argv({"--capability-elevation"}, {"sh", "-c", "cat " + file + "; read x; cat " + file}));
  world.requests();
  CHECK_STATUS(world.cordon({"approve", "--yes", "--scope", "run"}), 0);
  shell->expect("a\n");
  CHECK(world.query({"allow", "--list"})["grants"][0]["grant"] == "--read-file " + file);
  CHECK_STATUS(world.cordon({"allow", "--revoke", "--read-file", file}), 0);
  shell->send("\n");
  world.requests();
  CHECK_STATUS(world.cordon({"approve", "--no"}), 0);
  CHECK_STATUS(shell->wait(), 1);
}

// A ruleset stays with a directory's inode, so it alone refuses one that the host has put in its place.
TEST_CASE("the trap threads stay Landlocked when approvals are possible", "[guarantee]") {
  LiveWorld world;
  const std::string granted = world.outside + "/granted";
  const std::string asked = world.outside + "/asked";
  world.write(granted + "/a", "");
  REQUIRE(::mkfifo((asked + "-fifo").c_str(), 0600) == 0);
  LiveShell shell(world, {"--capability-elevation", "--allow", granted});
  CHECK_STATUS(shell("echo a > " + granted + "/a"), 0);
  CHECK_STATUS(world.bare("mv " + granted + " " + granted + ".old && mkdir " + granted), 0);
  check_denied(shell("echo a > " + granted + "/a"));
  CHECK_FALSE(world.has(granted + "/a"));

  const auto approver =
      world.start({"sh", "-c", "while :; do cordon approve --yes || sleep 0.05; done >/dev/null 2>&1"});
  const auto reader = world.start({"cat", asked + "-fifo"});
  CHECK_STATUS(shell("echo b > " + asked + " && echo c > " + asked + "-fifo"), 0);
  CHECK(world.read(asked) == "b\n");
  CHECK(reader->wait().out == "c\n");
}

TEST_CASE("the help groups the commands, with run first", "[user-only]") {
  const std::string help = World().cordon({"--help"}).out;
  CHECK_HAS(help, "Start something:\n  run ");
  CHECK_HAS(help, "While it runs:\n  allow ");
  CHECK(help.find("\n  run ") < help.find("\n  allow "));
}

}  // namespace cordon::test
