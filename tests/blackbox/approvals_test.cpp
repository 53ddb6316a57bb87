#include <csignal>
#include <filesystem>

#include "tests/support/live.h"
#include "tests/support/python.h"

using namespace cordon;
using namespace cordon::test;

namespace {

void answer(Process& run, const std::string& word) {
  run.expect(kInvitation);
  run.send(word + "\r");
}

// Answers GET with "served". Answers POST by the end of the target that it is asked about, and prints the request.
std::unique_ptr<Process> start_server(const World& world) {
  need_program("python3");
  return world.start({"python3", "-u", "-c", python_file("approvals/webhook.py")});
}

Strings backend_profile(const World& world, const std::string& port, const std::string& chosen) {
  return {"--profile", world.write(world.outside + "/profile.json", R"({"security": {"capability_elevation": true,
    "approval_backends": {"hook": {"type": "webhook", "timeout_secs": 2, "url": "http://127.0.0.1:)" +
                                                                        port + R"(/ask"},
      "both": {"type": "chain", "mode": "all", "backends": ["hook", "terminal"]},
      "either": {"type": "chain", "mode": "any", "backends": ["hook", "terminal"]},
      "loop": {"type": "chain", "backends": ["loop"]}},
    "approval_defaults": {"backend": ")" + chosen + R"("}}})")};
}

}  // namespace

TEST_CASE("a yes at the prompt opens the file once and a no leaves it closed") {
  const LiveWorld world;
  const std::string note = world.write(world.outside + "/note", "first-content\n");
  std::filesystem::create_symlink(note, world.workspace + "/link");
  const auto run = world.elevated({"sh", "-c", "cat link; echo changed > link; cat link"});
  run->expect("read     " + note);
  run->expect("asked by cat (pid");
  answer(*run, "y");
  run->expect("first-content");
  run->expect("write    " + note);
  answer(*run, "n");
  run->expect("Permission denied");
  answer(*run, "");
  run->expect("Permission denied");
  CHECK_STATUS(run->wait(), 1);
  CHECK(world.read(note) == "first-content\n");
  const auto events = world.events("approval");
  REQUIRE(events.size() == 3);
  CHECK((events[0]["approved"] == true && events[0]["scope"] == "once" && events[0]["backend"] == "terminal"));
  CHECK((events[1]["approved"] == false && events[1]["operation"] == "write" && events[1]["target"] == note));
}

TEST_CASE("a directory approved for the run covers what is beneath it but nothing hidden", "[user-only]") {
  const LiveWorld world;
  world.write(world.outside + "/sub/a", "inner-content\n");
  world.write(world.outside + "/key", "hidden-content\n");
  const auto run = world.elevated({"sh", "-c", "cd $0; ls; cat sub/a sub/a key; touch made", world.outside},
                                  {"--deny", world.outside + "/key"});
  run->expect("EVERYTHING beneath");
  answer(*run, "r");
  run->expect("inner-content");
  run->expect("key: Permission denied");
  run->expect("create   " + world.outside + "/made");
  answer(*run, "n");
  CHECK_LACKS(run->wait().out, "hidden-content");
  CHECK_FALSE(world.has(world.outside + "/made"));
  CHECK(world.events("approval").size() == 3);
  CHECK(world.run({}, "cat " + world.outside + "/sub/a").status == 1);
}

TEST_CASE("always holds in later runs of that workspace only and not through a symlink", "[user-only]") {
  const LiveWorld world;
  const std::string note = world.write(world.outside + "/note", "saved-content");
  const auto run = world.elevated({"cat", note});
  answer(*run, "a");
  CHECK_STATUS(run->wait(), 0);
  CHECK(world.run({}, "cat " + note).out == "saved-content");
  CHECK(world.run({}, "echo x > " + note).status != 0);
  world.write(world.home + "/other/file", "");
  CHECK_HAS(world.run({"--workdir", world.home + "/other"}, "cat " + note).err, "Permission denied");
  world.write(world.outside + "/else", "other-content");
  world.bare("ln -sf else " + note);
  CHECK_HAS(world.run({}, "cat " + note).err, "Permission denied");
  world.write(world.home + "/.config/cordon/approvals.json", R"({"version": 1, "approvals": [{"kind": "path"}]})");
  CHECK_HAS(world.run({}, "true").err, "bad-approvals");
}

TEST_CASE("a prompt that nobody answers denies and hidden paths are never offered") {
  const LiveWorld world;
  const std::string note = world.write(world.outside + "/note", "some-content");
  const std::string key = world.write(world.home + "/.ssh/id_ed25519", "some-content");
  const auto run =
      world.elevated({"sh", "-c", "ls $0; cat $1 $2", world.state, key, note}, {"--approval-timeout", "1"});
  run->expect("no answer came in time");
  const Result result = run->wait();
  CHECK_STATUS(result, 1);
  CHECK_LACKS(result.out, "some-content");
  const auto events = world.events("approval");
  REQUIRE(events.size() == 1);
  CHECK((events[0]["target"] == note && events[0]["backend"] == "timeout"));
}

TEST_CASE("the command can neither answer its prompt nor read it nor paint over it", "[guarantee]") {
  need_program("python3");
  const LiveWorld world;
  const std::string note = world.write(world.outside + "/no\x1b[2Kte", "some-content");
  world.write("try.py", python_file("approvals/attack_prompt.py"));
  const auto run = world.start_on_terminal(
      {"sh", "-c", R"sh(cordon run --capability-elevation --read-file "$1" -- python3 try.py "$0" "$(tty)" "$1")sh",
       note, cordon_path()});
  run->expect("no\\x1b[2Kte");
  run->expect(kInvitation);
  world.write("asked", "");
  REQUIRE(eventually([&] { return world.has("tried"); }));
  CHECK_LACKS(run->output().out, "painted");
  CHECK(world.requests().size() == 1);
  run->send("n\r");
  const std::string out = run->wait().out;
  for (const char* piece :
       {"painted", "typing EPERM", "terminal EACCES", "approve True", "open EACCES", "overheard []"})
    CHECK_HAS(out, piece);
}

TEST_CASE("type-ahead and the replies of the terminal are no answer", "[user-only]") {
  const LiveWorld world;
  const std::string note = world.write(world.outside + "/note", "some-content");
  const auto run = world.elevated(
      {"sh", "-c", "echo ready; until [ -e go ]; do sleep 0.01; done; cat $0; read x; echo got-$x", note});
  run->expect("ready");
  run->send("y\r");
  world.write("go", "");
  run->expect(kInvitation);
  run->send("\x1b]l\ry\r\x1b\\");
  run->send("yes please\r");
  answer(*run, "n");
  const std::string out = run->wait().out;
  CHECK_HAS(out, "got-y");
  CHECK_LACKS(out, "some-content");
}

TEST_CASE("cordon approve answers from elsewhere and identical requests share a prompt") {
  const LiveWorld world;
  const std::string note = world.write(world.outside + "/note", "some-content\n");
  const auto run =
      world.start(run_argv({"--capability-elevation"}, {"sh", "-c", "mkdir $0.d; exec python3 -c \"$1\" $0", note,
                                                        python_file("approvals/read_in_threads.py")}));
  CHECK(world.requests()[0]["operation"] == "mkdir");
  CHECK(world.query({"ps"})[0]["state"] == "waiting");
  CHECK_STATUS(world.cordon({"approve", "ffff", "--yes"}), 1);
  const Result contrary = world.cordon({"approve", "--yes", "--no"});
  CHECK_STATUS(contrary, 125);
  CHECK_HAS(contrary.err, "exclude each other");
  CHECK_STATUS(world.cordon({"approve", "--no"}), 0);
  run->expect("meanwhile");
  CHECK_HAS(world.cordon({"approve", world.requests()[0]["id"], "--yes", "--scope", "run"}).out,
            "allowed for this run");
  const Result result = run->wait();
  CHECK_HAS(result.out, "some-content\nsome-content\nsome-content\n");
  CHECK_HAS(result.err, "answer from another terminal");
  CHECK_FALSE(world.has(note + ".d"));
  CHECK(world.events("approval").at(1)["backend"] == "cordon-approve");
}

TEST_CASE("a host waits for approval", "[user-only]") {
  need_program("curl");
  const LiveWorld world;
  // The parent proxy stands in for the world, so that no name is looked up.
  const auto server = start_server(world);
  const Strings flags{"--upstream-proxy", "127.0.0.1:" + server->read_line()};
  const auto run = world.elevated(
      {"sh", "-c", "curl -qs http://one.test/; curl -qs http://one.test/; curl -qs http://two.test/"}, flags);
  run->expect("connect  one.test:80");
  answer(*run, "a");
  run->expect("servedserved");
  run->expect("connect  two.test:80");
  answer(*run, "n");
  run->expect("not approved");
  run->wait();
  CHECK(world.run(flags, "curl -qs http://one.test/").out == "served");
}

TEST_CASE("a tool rule that says approve asks on a terminal and denies without one", "[user-only]") {
  const LiveWorld world;
  const Strings flags{"--profile",
                      world.write(world.outside + "/profile.json", R"({"command_policies": {"commands": {"basename":
    {"from": {"session": {"sandbox": {}, "invocation_policy": {"approve": [{"argv": {"prefix": ["/a/b"]}, "reason": "it matters"}]}}}}}}})")};
  const auto run = world.start_on_terminal(run_argv(flags, {"sh", "-c", "echo got-$(basename /a/b); basename /a/b"}));
  run->expect("run      basename /a/b");
  answer(*run, "y");
  run->expect("got-b");
  answer(*run, "n");
  CHECK_STATUS(run->wait(), 126);
  CHECK_STATUS(world.run(flags, "basename /a/b"), 126);
  CHECK(world.events("approval").at(0)["backend"] == "no-backend");
}

TEST_CASE("a webhook decides and any failure of it denies", "[user-only]") {
  const LiveWorld world;
  const auto server = start_server(world);
  const std::string port = server->read_line();
  for (const std::string name : {"allow", "deny", "error", "junk", "slow"})
    world.write(world.outside + "/" + name, name + "\n");
  const Result result =
      world.run(backend_profile(world, port, "hook"), "cd " + world.outside + "; cat deny error junk slow allow");
  CHECK(result.out == "allow\n");
  for (const char* cause : {"status 500", "no \"decision\"", "in time"}) CHECK_HAS(result.err, cause);
  const auto request = nlohmann::json::parse(server->read_line());
  CHECK((request["kind"] == "path" && request["operation"] == "read" && request["target"] == world.outside + "/deny"));
  server->kill(SIGKILL);
  server->wait();
  CHECK_HAS(world.run(backend_profile(world, port, "hook"), "cat " + world.outside + "/allow").err, "cannot connect");
  for (const char* name : {"loop", "missing"})
    CHECK_HAS(world.run(backend_profile(world, port, name), "true").err, "bad-approval-backend");
}

TEST_CASE("a chain needs all of its members or any", "[user-only]") {
  const LiveWorld world;
  const auto server = start_server(world);
  const std::string port = server->read_line();
  const Strings command{"cat", world.write(world.outside + "/deny", "one-content"),
                        world.write(world.outside + "/allow", "two-content")};
  const auto both = world.start_on_terminal(run_argv(backend_profile(world, port, "both"), command));
  both->expect("deny: Permission denied");
  answer(*both, "a");
  both->expect("allowed for this run");
  both->expect("two-content");
  both->wait();
  CHECK_FALSE(world.has(world.home + "/.config/cordon/approvals.json"));
  const auto either = world.start_on_terminal(run_argv(backend_profile(world, port, "either"), command));
  answer(*either, "y");
  either->expect("one-contenttwo-content");
  CHECK_STATUS(either->wait(), 0);
}

TEST_CASE("an endpoint rule that says approve waits for each request", "[user-only]") {
  need_program("curl");
  LiveWorld world;
  const auto server = start_server(world);
  world.environment["TRACKER_KEY"] = "made-up-key";
  const std::string profile = R"({"network": {"credentials": ["tracker"], "custom_credentials": {"tracker": {
    "credential_key": "env://TRACKER_KEY", "endpoint_policy": {"approve": [{"method": "GET", "path": "/deploy"}]},
    "upstream": "http://127.0.0.1:)" +
                              server->read_line() + R"("}}}})";
  const auto run = world.start_on_terminal(run_argv(
      {"--profile", world.write(world.outside + "/profile.json", profile)},
      {"sh", "-c",
       R"(for i in 1 2; do curl -qs -H "Authorization: Bearer $TRACKER_KEY" $TRACKER_BASE_URL/deploy; done)"}));
  run->expect("/deploy");
  answer(*run, "y");
  run->expect("served");
  answer(*run, "n");
  run->expect("not approved");
  run->wait();
  CHECK(world.events("approval").at(0)["kind"] == "endpoint");
}
