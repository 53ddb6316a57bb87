#include <grp.h>

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/sha256.h"
#include "tests/support/live_shell.h"
#include "tests/support/own_etc.h"

namespace cordon::test {
namespace {

void check_refused(const Result& result, const std::string& piece) {
  CHECK_STATUS(result, 125);
  CHECK_HAS(result.err, "/etc/cordon/");
  CHECK_HAS(result.err, piece);
}

}  // namespace

TEST_CASE("a managed policy refuses a right above it by every way in", "[user-only]") {
  const ManagedWorld world;
  const std::vector<Strings> ways{{"--mode", "danger_full_access"},
                                  {"--no-audit"},
                                  {"--allow", world.outside},
                                  {"--allow-net"},
                                  {"--allow-domain", "other.test"},
                                  {"--open-port", "8081"},
                                  {"--waive", "limits"},
                                  {"--capability-elevation"},
                                  {"-p", world.write("wide.json", R"({"network": {"connect_port": [22]}})")}};
  for (const Strings& flags : ways) CHECK_STATUS(world.run(flags, "true"), 0);
  CHECK_STATUS(world.cordon({"wrap", "--", "true"}), 0);
  world.manage(
      R"({"message": "Ask the security team.", "waive": [], "forbid": ["approvals"], "audit": {"required": true},
                   "filesystem": {"writable": ["~/project"]}})");
  world.manage(
      R"({"message": "Ask the security team.", "network": {"allow_domain": ["*.corp.test"], "open_port": [8080]}})",
      "policy.d/net.json");
  for (const Strings& flags : ways) {
    CAPTURE(flags);
    check_refused(world.run(flags, "touch ran"), "Ask the security team.");
  }
  check_refused(world.cordon({"wrap", "--", "touch", "ran"}), "no record");
  check_refused(world.cordon({"proxy", "--allow-domain", "other.test"}), "other.test");
  const std::string tool =
      world.write("tool.json", R"({"command_policies": {"commands": {"touch": {"sandbox": {"fs_write": [")" +
                                   world.outside + R"("]}}}}})");
  check_refused(world.run({"-p", tool}, "true"), "tool touch");
  const std::string box =
      world.write("box.json", R"({"isolation": {"tier": "container", "container": {"network": "bridge"}}})");
  check_refused(world.run({"-p", box}, "true"), "an open network");
  CHECK_FALSE(world.has("ran"));
  CHECK_STATUS(world.run({"--allow-domain", "git.corp.test", "--open-port", "8080"}, "touch ran \"$TMPDIR/x\""), 0);
  CHECK(world.has("ran"));
}

TEST_CASE("a limit on ports refuses an open network, which would open them all", "[user-only]") {
  const ManagedWorld world;
  world.manage(R"({"forbid": ["live_grants"]})");
  CHECK_STATUS(world.run({"--allow-net"}, "true"), 0);
  for (const std::string key : {"open_port", "listen_port", "connect_port"}) {
    CAPTURE(key);
    world.manage(R"({"network": {")" + key + R"(": [3000]}})");
    check_refused(world.run({"--allow-net"}, "true"), "an open network");
    CHECK_STATUS(world.run({}, "true"), 0);
  }
}

TEST_CASE("managed paths stay hidden and protected whatever the user gives", "[guarantee]") {
  ManagedWorld world;
  world.write(world.home + "/payroll/data", "secret");
  world.write("deploy.sh", "original");
  const Strings flags{"--read",   world.home, "--bypass-protection", world.home + "/payroll", "--bypass-protection",
                      "deploy.sh"};
  CHECK(world.run(flags, "cat ../payroll/data").out == "secret");
  const std::string policy = R"({"filesystem": {"deny": ["~/payroll"], "protect": ["deploy.sh"]}})";
  world.manage(policy);
  world.environment["HOME"] = world.outside;
  for (const char* script : {"cat ../payroll/data", "echo x > deploy.sh"}) {
    const Result result = world.run(flags, script);
    CHECK_HAS(result.err, "Permission denied");
    CHECK(result.out.empty());
  }
  CHECK(world.read("deploy.sh") == "original");
  check_refused(world.run({"--env-credential-map", "file://" + world.home + "/payroll/data", "X"}, "echo $X"),
                "payroll");
  CHECK(world.run({"--env-credential-map", "file://deploy.sh", "X"}, "echo $X").out == "original\n");
  check_refused(world.run({"--waive", "hide"}, "true"), "hide");
  CHECK_HAS(world.cordon({"audit", "export", "--last"}).out, sha256_hex(policy));
}

TEST_CASE("what cordon offers unasked is trimmed to the ceiling", "[user-only]") {
  const ManagedWorld world;
  world.write(world.home + "/.config/cordon/approvals.json",
              R"({"version": 1, "approvals": [{"workspace": ")" + world.workspace +
                  R"(", "kind": "path", "operation": "write", "directory": true, "target": ")" + world.outside +
                  "\"}]}");
  CHECK_STATUS(world.run({}, "touch " + world.outside + "/before"), 0);
  world.manage(R"({"filesystem": {"writable": ["~"]}, "network": {"allow_domain": ["registry.npmjs.org"]}})");
  const Result result = world.run({"-p", "node-dev"}, "touch " + world.outside + "/after");
  CHECK_HAS(result.err, "Permission denied");
  CHECK_HAS(result.err, "leaves out 1 saved approval");
  CHECK_FALSE(world.has(world.outside + "/after"));
  CHECK(world.cordon({"why", "-p", "node-dev", "--host", "registry.npmjs.org"}).out.starts_with("allowed"));
  CHECK(world.cordon({"why", "-p", "node-dev", "--host", "nodejs.org"}).out.starts_with("refused"));
}

TEST_CASE("live grants and approvals stop at the ceiling, or are forbidden altogether", "[user-only]") {
  const ManagedWorld world;
  const std::string inside = world.write(world.home + "/notes/a", "");
  const std::string above = world.write(world.outside + "/a", "");
  world.manage(R"({"filesystem": {"writable": ["~"]}})");
  {
    LiveShell shell(world, {});
    check_refused(world.cordon({"allow", "--allow-file", above, "--always"}), "writing " + above);
    CHECK_STATUS(world.cordon({"allow", "--allow-file", inside}), 0);
    CHECK_STATUS(shell("echo x > " + inside), 0);
    CHECK_HAS(shell("echo x > " + above).out, "Permission denied");
    shell.end();
  }
  const auto asking =
      world.start(run_argv({"--capability-elevation"}, {"sh", "-c", "echo y > $0; echo y > $1", above, inside}));
  REQUIRE(eventually([&] { return contains(world.cordon({"approve", "--list"}).out, "notes/a"); }));
  CHECK_STATUS(world.cordon({"approve", "--yes"}), 0);
  CHECK_HAS(asking->wait().err, "nobody was asked: /etc/cordon/policy.json does not allow writing " + above);
  CHECK(world.read(inside) == "y\n");
  CHECK(world.read(above).empty());

  const std::string strict = world.manage(R"({"forbid": ["live_grants", "approvals"]})");
  CHECK_HAS(world.cordon({"audit", "verify", "--last", "--require", strict}).out, "does not allow approvals");
  LiveShell shell(world, {});
  check_refused(world.cordon({"allow", "--allow-file", inside}), "live_grants");
  CHECK_HAS(shell("echo x > " + inside).out, "Permission denied");
}

TEST_CASE("verify --require counts a live grant as a use of live_grants", "[user-only]") {
  const World world;
  const std::string policy = world.write(world.outside + "/ci.json", R"({"forbid": ["live_grants"]})");
  LiveShell shell(world, {});
  CHECK_STATUS(world.cordon({"allow", "--allow-domain", "a.test"}), 0);
  shell.end();
  const Result result = world.cordon({"audit", "verify", "--last", "--require", policy});
  CHECK_STATUS(result, 1);
  CHECK_HAS(result.out, "does not allow live_grants");
}

TEST_CASE("a tool, a worktree and wrap keep the managed paths closed", "[user-only]") {
  const ManagedWorld world;
  world.init_git();
  const std::string secret = world.write(world.outside + "/payroll/data", "secret");
  const std::string tool =
      world.write("tool.json", R"({"command_policies": {"commands": {"cat": {"sandbox": {"fs_read": [")" +
                                   world.outside + R"(/payroll"]}}}}})");
  const std::vector<Strings> ways{
      {"run", "-p", tool}, {"run", "--worktree", "--read", world.outside}, {"wrap", "--read", world.outside}};
  const auto read_by = [&](Strings way) {
    way.insert(way.end(), {"--", "sh", "-c", "cat " + secret});
    return world.cordon(way);
  };
  for (const Strings& way : ways) CHECK(read_by(way).out == "secret");
  world.manage(R"({"filesystem": {"deny": [")" + world.outside + R"(/payroll"]}})");
  for (const Strings& way : ways) {
    CAPTURE(way);
    const Result result = read_by(way);
    CHECK_HAS(result.err, "Permission denied");
    CHECK(result.out.empty());
  }
}

TEST_CASE("rules for a project's own files follow a run into its worktree", "[user-only]") {
  const ManagedWorld world;
  world.init_git();
  world.write("deploy.sh", "original");
  world.write("conf/a.pem", "secret");
  CHECK_STATUS(world.bare("git add -A && git commit -qm more"), 0);
  world.manage(R"({"filesystem": {"writable": ["~/project"], "protect": ["deploy.sh"], "deny": ["*.pem"]}})");
  const Result result =
      world.run({"--worktree"},
                "exec 2>&1; echo x > deploy.sh; echo {} > .cordon.json; cat conf/a.pem; echo x > made && cat made");
  for (const char* piece :
       {"deploy.sh: Permission denied", ".cordon.json: Permission denied", "a.pem: Permission denied\nx\n"})
    CHECK_HAS(result.out, piece);
}

TEST_CASE("doctor tests the guarantees under a strict managed policy, and reports a broken one", "[user-only]") {
  ManagedWorld world;
  world.environment["PATH"] = parent_path(cordon_path());  // so that it starts no container runtime
  world.manage(R"({"waive": [], "audit": {"required": true}, "filesystem": {"writable": ["~/project"]}})");
  CHECK_STATUS(world.cordon({"doctor"}), 0);
  world.manage("{");
  const Result broken = world.cordon({"doctor"});
  CHECK_STATUS(broken, 1);
  CHECK_HAS(broken.out, "policy.json:1");
}

TEST_CASE("a managed policy that is invalid or not root's alone stops every run", "[user-only]") {
  const ManagedWorld world;
  for (const char* text : {"", "{", R"({"mode": []})", R"({"filesystem": {"deny": ["~/a "]}})",
                           R"({"forbid": ["aprovals"]})", R"({"filesystem": {"deny": ["$SECRETS"]}})"}) {
    world.manage(text);
    check_refused(world.run({}, "true"), "policy.json:1");
  }
  const std::string path = world.manage("\xEF\xBB\xBF{\r\n// none yet\r\n}");
  CHECK_STATUS(world.run({}, "true"), 0);
  REQUIRE(::chmod(path.c_str(), 0666) == 0);
  check_refused(world.run({}, "true"), "writable by nobody else");
  REQUIRE((::unlink(path.c_str()) == 0 && ::mkfifo(path.c_str(), 0644) == 0));
  check_refused(world.run({}, "true"), "not a regular file");
}

TEST_CASE("an ordinary user is bound by root's policy, and stopped by one that they cannot read") {
  if (::geteuid() != 0) skip("only root has a second user to test with");
  const ManagedWorld world;
  if (::chown(world.home.c_str(), 4242, 4242) != 0) skip("cannot make namespaces that hold two users");
  CHECK_STATUS(world.execute({"chmod", "a+rx", stage_dir(), stage_dir() + "/bin", world.root}), 0);
  const auto as_user = [&](const Strings& flags) {
    Launch launch = world.launch(run_argv(flags, {"true"}));
    launch.before_exec = [] {
      if (::setgroups(0, nullptr) != 0 || ::setgid(4242) != 0 || ::setuid(4242) != 0) ::_exit(122);
    };
    return Process(launch).wait();
  };
  const std::string path = world.manage(R"({"modes": ["workspace_write"]})");
  CHECK_STATUS(as_user({}), 0);
  check_refused(as_user({"--mode", "danger_full_access"}), "the mode");
  REQUIRE(::chmod(path.c_str(), 0600) == 0);
  check_refused(as_user({}), "Permission denied");
  REQUIRE(::chown(path.c_str(), 4242, 4242) == 0);
  check_refused(as_user({}), "must belong to root");
}

TEST_CASE("the managed key signs every record, and no sandbox reads it", "[user-only]") {
  const ManagedWorld world;
  const std::string key = world.outside + "/fleet.pem";
  const std::string pub = world.write("fleet.pub", world.cordon({"audit", "keygen", key}).out);
  CHECK_STATUS(world.cordon({"audit", "keygen", world.outside + "/mine.pem"}), 0);
  world.manage(R"({"audit": {"sign_key": ")" + key + "\"}}");
  CHECK_HAS(world.run({"--read", world.outside}, "cat " + key).err, "Permission denied");
  CHECK_STATUS(world.cordon({"audit", "verify", "--last", "--public-key-file", pub}), 0);
  check_refused(world.run({"--audit-sign-key", world.outside + "/mine.pem"}, "true"), "another signing key");
  const Result handed = world.run({"--env-credential-map", "file://" + key, "X"}, "echo $X");
  CHECK_STATUS(handed, 125);
  CHECK_HAS(handed.err, "from every sandbox");
  world.manage(R"({"audit": {"key_ids": [")" + std::string(64, 'a') + "\"]}}");
  check_refused(world.run({}, "true"), "the signing key");
}

TEST_CASE("verify --require passes only a run that kept within the file", "[user-only]") {
  const World world;
  const std::string policy = world.write(world.outside + "/ci.json", R"({"modes": ["workspace_write"], "waive": [],
      "filesystem": {"writable": ["$WORKDIR"], "deny": ["~/.ssh", ".env"]}, "network": {"allow_domain": ["*.test"]}})");
  const auto gate = [&](const Strings& flags) {
    CHECK_STATUS(world.run(flags, "true"), 0);
    CHECK_STATUS(world.cordon({"audit", "export", "--last", "-o", "run.bundle"}), 0);
    const Result result = world.cordon({"audit", "verify", "--bundle", "run.bundle", "--require", policy});
    const Result stored = world.cordon({"audit", "verify", "--last", "--require", policy, "--json"});
    CHECK(nlohmann::json::parse(stored.out)["required"]["ok"] == (result.status == 0));
    return result;
  };
  CHECK_STATUS(gate({"--deny", ".env", "--allow-domain", "a.test", "--read", world.home}), 0);
  const std::vector<std::pair<Strings, std::string>> above{
      {{}, "/.env"},
      {{"--deny", ".env", "--allow", world.outside}, "writing " + world.outside},
      {{"--deny", ".env", "--allow-net"}, "an open network"},
      {{"--deny", ".env", "--read", world.home, "--bypass-protection", world.home + "/.ssh"}, "/.ssh"},
      {{"--mode", "danger_full_access"}, "no sandbox"}};
  for (const auto& [flags, cause] : above) {
    const Result result = gate(flags);
    CHECK_STATUS(result, 1);
    CHECK_HAS(result.out, cause);
  }
  const std::string sending = world.write("sending.json", R"({"audit": {"otlp": {}}})");
  CHECK_HAS(world.cordon({"audit", "verify", "--last", "--require", sending}).out, "goes to no collector");
  const Result old =
      world.cordon({"audit", "verify", "--bundle", source_path("tests/data/audit-v1/run.bundle"), "--require", policy});
  CHECK_STATUS(old, 1);
  CHECK_HAS(old.out, "does not list its rights");
}

}  // namespace cordon::test
