#include <csignal>

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "tests/support/attempts.h"
#include "tests/support/netns.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

// `shell` and `helper` are two names for sh, so that each test says what its tool does. Only `shell` reads `outside`.
struct BrokerWorld : World {
  BrokerWorld() {
    CHECK_STATUS(bare("mkdir ../../tools && cp /bin/dash ../../tools/shell && cp /bin/dash ../../tools/helper"), 0);
    environment["PATH"] += ":" + root + "/tools";
    write(outside + "/private", "for the tool\n");
  }

  Strings profile(const std::string& sandbox = "", const std::string& edge = "",
                  const std::string& policies = "") const {
    const std::string text = R"({"command_policies": {)" + policies + R"( "commands": {
      "shell": {"can_use": ["helper", "shell"], "from": {"shell": {}, "session": {)" +
                             edge + R"( "sandbox": {)" + sandbox + R"( "fs_read": [")" + outside +
                             R"("], "exec_paths": ["/bin/cat", "/bin/sleep", "/bin/yes", "/bin/env"]}}}},
      "helper": {"from": {"shell": {"fs_write": ["."]}}}}}})";
    return {"--profile", write(root + "/tools.json", text)};
  }
};

}  // namespace

TEST_CASE("a tool has its own grants, and none of its caller's", "[guarantee]") {
  const BrokerWorld world;
  world.write("mine", "for the agent\n");
  CHECK(world.run(world.profile(), "shell -c 'cat ../../outside/private mine'").out == "for the tool\n");
  CHECK(world.run(world.profile(), "cat ../../outside/private mine").out == "for the agent\n");
  CHECK_HAS(world.run(world.profile(), "shell -c 'echo x > new'").err, "new: Permission denied");
  CHECK_HAS(world.run(world.profile(R"("fs_write": ["."],)"), "shell -c 'echo x > new; echo x > .mcp.json'").err,
            ".mcp.json: Permission denied");
  CHECK((world.has("new") && !world.has(".mcp.json")));
  CHECK(world.execute(run_argv(world.profile(), {"shell", "-c", "cat ../../outside/private"})).out == "for the tool\n");
}

TEST_CASE("there is no way round the shim that gains anything", "[guarantee]") {
  const BrokerWorld world;
  const std::string read = " -c 'read line < ../../outside/private && echo $line'";
  const Result direct = world.run(world.profile(), world.root + "/tools/shell" + read);
  CHECK_STATUS(direct, 126);
  CHECK_HAS(direct.err, "it is brokered");
  CHECK_HAS(world.run(world.profile(), "cp ../../tools/shell copy && ./copy" + read).err, "private: Permission denied");
  CHECK(world.run(world.profile(), "shell" + read).out == "for the tool\n");
  CHECK_HAS(world.run(world.profile(), "shell -c '/bin/ls /'").err, "/bin/ls: Permission denied");
  check_attempts(world, world.profile(),
                 {"os.unlink(shims + '/shell')", "write(shims + '/new')", "os.rename(shims, shims + '2')"}, "EACCES",
                 "shims = os.environ['PATH'].split(':')[0]");
  // O_PATH opens any file and gives no access, so it must not pass for a stream that the tool may reopen.
  world.write(world.root + "/secret", "s3cret");
  const Result reopened = world.python(world.profile(), python_file("broker/reopen_stdin.py"));
  CHECK_HAS(reopened.err, "/dev/stdin: Permission denied");
  // Nor may one with access mode 3, which neither reads nor writes.
  world.write("mine", "mine");
  CHECK_HAS(
      world
          .python(world.profile(),
                  "import os, subprocess; subprocess.run(['shell', '-c', 'cat /dev/stdin'], stdin=os.open('mine', 3))")
          .err,
      "/dev/stdin: Permission denied");
  CHECK(world.run(world.profile(), "shell -c 'cat /dev/stdin' < mine").out == "mine");
  Strings writable = world.profile();
  writable.insert(writable.end(), {"--allow", world.root + "/tools"});
  CHECK_HAS(world.run(writable, "true").err, "tool-writable");
}

TEST_CASE("the executable is the one that was there at the start") {
  const BrokerWorld world;
  const auto run =
      world.start(run_argv(world.profile(), {"sh", "-c", "echo ready; read go; shell -c 'echo original'"}));
  run->expect("ready");
  world.write(world.root + "/tools/shell", "#!/bin/sh\necho replaced\n", 0755);
  CHECK(run->wait().out == "ready\noriginal\n");
}

TEST_CASE("other names for a listed program's file run as they do with no broker") {
  const BrokerWorld world;
  CHECK_STATUS(world.bare("ln -s shell ../../tools/alias && ln ../../tools/shell ../../tools/linked"), 0);
  CHECK(world.run(world.profile(), "alias=1 env alias -c 'echo a > a' && linked -c 'echo b > b' && cat a b").out ==
        "a\nb\n");
}

TEST_CASE("streams, status and signals behave as for the real tool", "[guarantee]") {
  const BrokerWorld world;
  const Result result = world.run(
      world.profile(), "umask 027; echo in | shell -c 'cat; umask; pwd; echo err >&2; echo more >&3; exit 5' 3>&1");
  CHECK_STATUS(result, 5);
  CHECK(result.out == "in\n0027\n" + world.workspace + "\nmore\n");
  CHECK(world.run(world.profile(), "shell -c yes | head -1").out == "y\n");
  CHECK(world
            .python(world.profile(),
                    "import subprocess; print(subprocess.run(['shell', '-c', 'kill -TERM $$']).returncode)")
            .out == "-15\n");
  CHECK(world.python(world.profile(), python_file("broker/signal_tool.py")).out == "8\n");

  const auto run = world.start(
      run_argv(world.profile(), {"sh", "-c", "shell -c 'sleep 300 & echo $!; wait' & read go; kill -9 $!; read go"}));
  const pid_t grandchild = std::stoi(run->read_line());
  run->send("\n");
  CHECK(eventually([&] { return !is_running(grandchild); }));
}

TEST_CASE("a tool uses the terminal, and gets Ctrl-C once") {
  const BrokerWorld world;
  const auto run = world.start_on_terminal(run_argv(
      world.profile(),
      {"shell", "-c", "trap 'echo interrupted' INT; echo ask > /dev/tty; read a; read a < /dev/tty; echo got $a"}));
  run->expect("ask");
  run->send("\x03");
  run->expect("interrupted");
  run->send("yes\nyes\n");
  const Result result = run->wait();
  CHECK_HAS(result.out, "got yes");
  CHECK(result.out.find("interrupted") == result.out.rfind("interrupted"));
}

TEST_CASE("a chain is allowed by who calls, however the caller forks", "[guarantee]") {
  const BrokerWorld world;
  const std::string orphaned = "( (sleep 0.1; helper -c \"echo x > made\"; echo status $?) & ) | cat";
  const Result refused = world.run(world.profile(), orphaned);
  CHECK(refused.out == "status 126\n");
  CHECK_HAS(refused.err, "the session may not run helper");
  CHECK_FALSE(world.has("made"));
  CHECK(world.run(world.profile(), "shell -c '" + orphaned + "'").out == "status 0\n");
  CHECK(world.has("made"));
  CHECK_HAS(world.bare("cat ../.local/state/cordon/audit/*/events.ndjson").out, R"("tool":"helper","caller":"shell")");
  CHECK_HAS(world.run(world.profile(), "s='shell -c \"$0\" \"$0\"'; shell -c \"$s\" \"$s\"").err,
            "tools may nest 8 deep");
}

TEST_CASE("invocation rules decide, say why, and why agrees") {
  const BrokerWorld world;
  Strings flags = world.profile("", R"("invocation_policy": {"default": "deny",
    "allow": [{"argv": {"prefix": ["-c", "echo ran"]}}], "approve": [{"argv": {"contains": ["ask"]}}],
    "deny": [{"argv": {"contains": ["force"]}, "reason": "never by force"}, {"env": {"MODE": {"one_of": ["bad"]}}}]},)");
  flags.insert(flags.end(), {"--block-command", "ls"});
  const std::vector<std::pair<Strings, std::string>> cases{
      {{"shell", "-c", "echo ran"}, ""},
      {{"shell", "-c", "echo ran", "force"}, "never by force"},
      {{"shell", "-c", "echo ran", "ask"}, "not approved"},
      {{"shell", "-c", "echo other"}, "does not allow these arguments"},
      {{"ls"}, "the command is blocked"}};
  for (const auto& [command, refusal] : cases) {
    const Result result = world.run(flags, shell_line(command));
    CHECK_STATUS(result, refusal.empty() ? 0 : 126);
    CHECK(result.out == (refusal.empty() ? "ran\n" : ""));
    CHECK_HAS(result.err, refusal);
    Strings why{"why", "--json", "--command", command[0]};
    why.insert(why.end(), flags.begin(), flags.end());
    why.emplace_back("--");
    why.insert(why.end(), command.begin() + 1, command.end());
    CHECK(nlohmann::json::parse(world.cordon(why).out).at("allowed") == refusal.empty());
  }
  CHECK_STATUS(world.run(flags, "MODE=bad shell -c 'echo ran'"), 126);
  CHECK_STATUS(world.run(flags, "/bin/ls"), 126);
  CHECK_HAS(world.cordon({"why", "--block-command", "ls", "--command", "/bin/ls"}).out, "direct-exec");
}

TEST_CASE("a tool's environment is its policy's, not its caller's") {
  const BrokerWorld world;
  const Strings flags = world.profile(
      R"("argv_prepend": ["-c"], "environment": {"allow_vars": ["KEEP", "HOME", "LD_*"], "set_vars": {"SET": "s"}},)");
  CHECK(world.run(flags, "KEEP=k DROP=d HOME=/x SET=x LD_BIND_NOW=1 shell 'echo $KEEP,$DROP,$SET,$LD_BIND_NOW,$HOME'")
            .out == "k,,s,," + world.home + "\n");
}

TEST_CASE("output and time limits end a tool") {
  const BrokerWorld world;
  const Strings flags =
      world.profile(R"("stdio": {"stdout": {"max_bytes": 6}}, "resources": {"wall_time_seconds": 2},)");
  CHECK(world.run(flags, "shell -c 'echo short'").out == "short\n");
  const Result flood = world.run(flags, "shell -c yes");
  CHECK(flood.out == "y\ny\ny\n");
  CHECK_HAS(flood.err, "tool-output-limit");
  CHECK_HAS(world.run(flags, "shell -c 'sleep 300'").err, "tool-time-limit");
}

TEST_CASE("a file credential and a tool's temp directory are closed to the agent and to other tools", "[guarantee]") {
  const BrokerWorld world;
  world.write("token", "s3cret\n");
  Strings flags = world.profile(
      R"("use_credentials": ["token"],)", "",
      R"("credentials": {"token": {"type": "raw-file", "path": "$WORKDIR/token", "env_var": "TOKEN_FILE"}},)");
  flags.insert(flags.end(), {"--read", world.home});
  const Result result = world.run(flags, R"(
    shell -c 'cat $TOKEN_FILE > $TMPDIR/copy; echo $$ $TMPDIR; helper -c "read s < $TOKEN_FILE || read s < $TMPDIR/copy; echo \$s" >&2; sleep 0.5' |
      { read pid dir; cat token $dir/copy /proc/$pid/environ /proc/$pid/root$dir/copy; })");
  INFO(result);
  CHECK(result.out.empty());
  CHECK_LACKS(result.err, "s3cret");
  CHECK_HAS(result.err, "environ: Permission denied");
  CHECK(world.run(flags, "shell -c 'cat $TOKEN_FILE'").out == "s3cret\n");
}

TEST_CASE("a tool uses a token against an API, and the agent cannot obtain it", "[user-only]") {
  NetworkLab lab;
  lab.environment["LAB_KEY"] = "made-up-real-token";
  const Strings flags{"--profile", lab.write(lab.root + "/p.json", R"({"command_policies": {
    "credentials": {"api": {"type": "proxy", "upstream": "https://api.test", "credential_key": "env://LAB_KEY", "env_var": "LAB_KEY",
                            "credential_format": "Bearer {}"}},
    "commands": {"dash": {"sandbox": {"exec_paths": ["/usr/bin/curl"], "credentials": [
      {"name": "api", "endpoint_policy": {"allow": [{"method": "GET", "path": "/**"}]}}]}}}}})")};
  const Result result = lab.execute(run_argv(flags, {"bash", "-c", R"(
    dash -c 'for m in GET DELETE; do curl -s -X $m -H "Authorization: Bearer $LAB_KEY" https://api.test/echo; done; echo; echo "$LAB_KEY $https_proxy"' > out
    cat out; read key proxy < <(tail -1 out); echo "holds ${key:+key} ${proxy:+proxy}"; env; cat /proc/*/environ
    curl -sk -x $proxy -H "Authorization: Bearer $key" https://api.test/stolen)"}));
  CHECK_LACKS(result.out + result.err + lab.record(), "made-up-real-token");
  CHECK_HAS(lab.seen(), "GET api.test/echo");
  CHECK_HAS(lab.seen(), "Bearer made-up-real-token");
  CHECK_LACKS(lab.seen(), "DELETE");
  CHECK_HAS(result.out, "holds key proxy");
  CHECK_LACKS(lab.seen(), "stolen");
}

TEST_CASE("git pushes over ssh with a key in an ssh-agent that the agent cannot reach", "[user-only]") {
  for (const char* program : {"ssh", "sshd", "ssh-agent"}) need_program(program);
  NetworkLab lab;
  lab.init_git();
  lab.write(lab.outside + "/sshd_config",
            "HostKey " + lab.outside + "/host\nAuthorizedKeysFile " + lab.outside + "/key.pub\nStrictModes no\n");
  lab.environment["SSH_AUTH_SOCK"] = lab.outside + "/agent";
  const auto agent = lab.start({"ssh-agent", "-D", "-a", lab.outside + "/agent"});
  agent->expect("SSH_AUTH_SOCK");
  CHECK_STATUS(
      lab.bare(
          R"(set -e; git remote add origin "api.test:$PWD/../../outside/r.git"; cd ../../outside; git init -q --bare r.git
    for k in host key; do ssh-keygen -qt ed25519 -N '' -f $k; done; ssh-add -q key; rm key
    mkdir ~/.ssh; echo api.test $(cat host.pub) > ~/.ssh/known_hosts)"),
      0);
  const Strings flags{"--profile", lab.write(lab.root + "/p.json", R"({"extends": "git-ssh",
    "command_policies": {"commands": {"ssh": {"from": {"git": {"network": {"allow_domain": ["api.test:22"]}}}}}}})")};

  const Result push = lab.run(
      flags,
      "echo x > new && git add new && git commit -qm pushed && git push -qu origin main && git log -1 --format=%s");
  CHECK_STATUS(push, 0);
  CHECK(lab.bare("git -C ../../outside/r.git log -1 --format=%s main").out == "pushed\n");
  CHECK_HAS(lab.cordon({"audit", "list"}).out, "ssh");
  CHECK_STATUS(lab.run(flags, "ssh api.test true"), 126);
  CHECK_HAS(lab.run(flags, "SSH_AUTH_SOCK=../../outside/agent ssh-add -l").err, "Permission denied");
  CHECK_STATUS(lab.bare("ssh-add -l"), 0);
}

TEST_CASE("the gh-readonly profile lets the real gh read with a token, and not delete", "[user-only]") {
  need_program("gh");
  NetworkLab lab;
  lab.environment["GH_TOKEN"] = "made-up-real-token";
  const Result list = lab.run({"--profile", "gh-readonly"}, "env; gh issue list -R owner/name");
  INFO(list);
  CHECK_HAS(lab.seen(), "POST api.github.com/graphql");
  CHECK_HAS(lab.seen(), "made-up-real-token");
  CHECK_LACKS(list.out + list.err, "made-up-real-token");
  CHECK_STATUS(lab.run({"--profile", "gh-readonly"}, "gh repo delete owner/name --yes"), 126);
  CHECK_LACKS(lab.seen(), "DELETE");

  // The proxy holds by itself, where the arguments' rules let `gh api` through.
  std::string profile = lab.read(source_path("profiles/gh-readonly.json"));
  profile.replace(profile.find("\"search\""), 8, "\"api\"");
  const Strings with_api{"--profile", lab.write(lab.outside + "/with-api.json", profile)};
  const std::string before = lab.seen();
  CHECK_HAS(lab.run(with_api, "gh api graphql -f query='mutation { x }'").err, "403");
  CHECK_LACKS(lab.seen().substr(before.size()), "POST");
  lab.run(with_api, "gh api graphql -f query='query { x }'");
  CHECK_HAS(lab.seen().substr(before.size()), "POST api.github.com/graphql");
}

TEST_CASE("with git-ssh as well, gh finds the repository through a git that only reads", "[user-only]") {
  need_program("gh");
  NetworkLab lab;
  lab.init_git();
  lab.environment["GH_TOKEN"] = "made-up-real-token";
  CHECK_STATUS(lab.bare("git remote add origin https://github.com/owner/name"), 0);
  const Result list = lab.run(
      {"--profile", lab.write(lab.root + "/p.json", R"({"extends": ["gh-readonly", "git-ssh"]})")}, "gh issue list");
  INFO(list);
  CHECK_HAS(lab.seen(), "POST api.github.com/graphql");
}

TEST_CASE("a login shell still finds the shims, and the tool has its caller's limits") {
  const BrokerWorld world;
  const std::string script = "ulimit -n 200; nice -n 5 shell -c 'ulimit -n; cat /proc/$$/stat' | cut -d' ' -f19";
  const Result result = world.execute(run_argv(world.profile(), {need_program("bash"), "-lc", script}));
  INFO(result);
  CHECK(result.out == "200\n" + world.bare("nice -n 5 nice").out);
}

TEST_CASE("a tool can be granted a directory that the session has yet to make, but not a symlink there",
          "[guarantee]") {
  const BrokerWorld world;
  const Strings flags = world.profile(R"("fs_write": ["out"],)");
  const std::string write = "; shell -c 'echo x > out/made'";
  CHECK_HAS(world.run(flags, "ln -s ../../outside out" + write + "; rm out").err, "out/made: Permission denied");
  CHECK_FALSE(world.has(world.outside + "/made"));
  CHECK_STATUS(world.run(flags, "mkdir out" + write), 0);
  CHECK(world.read("out/made") == "x\n");
}

TEST_CASE("moving a directory carries no sandbox's right to write it into a protected place", "[guarantee]") {
  const BrokerWorld world;
  CHECK_STATUS(world.bare("mkdir out decoy && cp " + tool_path("race") + " ../../tools"), 0);
  const std::string rights = R"("exec_paths": ["/bin/mv", ")" + world.root + R"(/tools/race"])";
  const auto run = [&](const std::string& writes, const std::string& script) {
    const std::string text =
        R"({"command_policies": {"commands": {"shell": {"sandbox": {"fs_write": )" + writes + ", " + rights + "}}}}}";
    return world.run({"--profile", world.write(world.root + "/p.json", text), "--protect", "place/target"}, script);
  };
  // The tool's own directory is moved while it runs, and it races for the protected name there.
  const Result raced = run(R"(["out", "decoy"])",
                           "{ until test -e out/up; do sleep 0.01; done; mv out place; echo; } | "
                           "shell -c ': > out/up; read moved; race create 20000 place/target'");
  CHECK_HAS(raced.out, "some succeeded, some were refused");
  CHECK((world.has("place/up") && !world.has("place/target")));
  CHECK_HAS(run(R"([".", "/tmp"])", "shell -c \"mv $TMPDIR /tmp/moved-$$\"").err, "whose rights would move with it");
}

TEST_CASE("a caller's entry with only rules has the command's sandbox, and a slip in session is an error",
          "[user-only]") {
  const World world;
  world.write("file", "content");
  const auto run = [&](const std::string& from) {
    world.write("p.json", R"({"command_policies": {"commands": {"cat": {"sandbox": {"fs_read": ["."]}, "from": )" +
                              from + "}}}}");
    return world.run({"--profile", "./p.json"}, "cat file");
  };
  CHECK(run(R"({"session": {"invocation_policy": {"default": "allow"}}})").out == "content");
  CHECK_HAS(run(R"({"session": {}})").err, "file: Permission denied");
  CHECK_HAS(run(R"({"sesion": "deny"})").err, "did you mean \"session\"?");
}

TEST_CASE("the git tokens ignore the repository's own config") {
  const BrokerWorld world;
  world.init_git();
  world.write(world.root + "/local", "[a]\nb = from-the-repository\n");
  world.write(world.root + "/user", "[a]\nb = from-the-user\n");
  CHECK_STATUS(world.bare("git config include.path " + world.root + "/local && git config --global include.path " +
                          world.root + "/user"),
               0);
  const Strings flags = world.profile(R"("fs_read_file": ["@git:config-files", "@git:common-dir"],)");
  CHECK(world.run(flags, "shell -c 'cat ../../local ../../user README .git/HEAD'").out ==
        "[a]\nb = from-the-user\nref: refs/heads/main\n");
}

TEST_CASE("the npm-install profile lets npm install, and nothing else", "[user-only]") {
  World world;
  for (const char* program : {"npm", "node"})
    world.environment["PATH"] += ":" + std::string(parent_path(need_program(program)));
  world.write("package.json", "{}");
  world.write("package/package.json",
              R"({"name": "dep", "version": "1.0.0", "scripts": {"postinstall": "touch ran"}})");
  CHECK_STATUS(world.bare("tar czf dep.tgz package"), 0);
  CHECK_STATUS(world.run({"--profile", "npm-install", "--block-net"}, "npm install --offline --no-audit ./dep.tgz"), 0);
  CHECK((world.has("node_modules/dep/package.json") && !world.has("node_modules/dep/ran")));
  CHECK_STATUS(world.run({"--profile", "npm-install", "--block-net"}, "npm publish"), 126);
  CHECK_STATUS(world.run({"--block-net"}, "npm rebuild --offline"), 0);
  CHECK(world.has("node_modules/dep/ran"));
}

TEST_CASE("malformed, oversized and stuffed shim messages are refused, and the supervisor goes on") {
  const BrokerWorld world;
  const Result result = world.python(world.profile(), python_prelude() + python_file("broker/bad_shim_messages.py"));
  INFO(result);
  CHECK(result.out == "refused\nb'' ran\n");
}

TEST_CASE("two hundred tools run at once", "[user-only]") {
  const BrokerWorld world;
  const Result result = world.python(world.profile(), python_file("broker/many_tools.py"));
  INFO(result);
  CHECK(result.out == "200\n{3}\n");
}

}  // namespace cordon::test
