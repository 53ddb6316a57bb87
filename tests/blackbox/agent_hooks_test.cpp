#include <unistd.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "tests/support/live_shell.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

Json shell_step(const std::string& command) {
  return Json::array({"bash", {{"command", command}, {"description", "task"}}});
}

// A real agent is refused a read, a write and a host; its user allows what the model was told; and it tries again.
struct AskingAgent : NetworkLab {
  const std::string refused = "cat ~/notes/x; echo >>.mcp.json; cat ~/.ssh/id_ed25519; curl -sS https://other.test/";
  const std::string again =
      "cat ~/notes/x && curl -sS -o /dev/null -w 'fetched %{http_code}' https://other.test/; "
      "sed -i s/a/b/ edited; rm removed; echo 'it'\"'\"'s' > added";
  std::unique_ptr<Process> model;
  std::string url;

  // `read_key` names the path in the input of the agent's own read tool, if it has one.
  AskingAgent(const std::string& agent, const std::string& read_key) {
    environment["PATH"] +=
        ":" + std::string(parent_path(need_program(agent))) + ":" + std::string(parent_path(need_program("node")));
    environment["DATABASE_URL"] = "postgres://me:made-up@db.test/";
    init_git();
    for (const char* name : {"edited", "removed"}) write(name, "a\n");
    write(home + "/notes/x", "the plan\n");
    write(home + "/.ssh/id_ed25519", "s3cret");
    write(root + "/hold-1", "");
    Json steps = Json::array({shell_step(refused), shell_step(again)});
    if (!read_key.empty()) steps.push_back(Json::array({"read", {{read_key, write(home + "/other/y", "y")}}}));
    model = start({"python3", source_path("tests/data/mock_asking_model.py"), root, steps.dump()});
    url = "http://127.0.0.1:" + model->read_line();
  }

  std::string request(int number) const { return read(root + "/request-" + std::to_string(number)); }

  void check_task(const Strings& command) const {
    const auto agent = start(run_argv({}, command));
    agent->close_input();
    for (int tries = 0; tries < 5 && is_running(agent->pid()) && !has(root + "/request-1"); ++tries)
      eventually([&] { return has(root + "/request-1") || !is_running(agent->pid()); });
    INFO(agent->output());
    REQUIRE(has(root + "/request-1"));
    CHECK_HAS(request(0), "You are running inside cordon");
    CHECK_HAS(request(0), "withheld: DATABASE_URL");
    CHECK_LACKS(request(0), "The cordon sandbox refused");
    const std::string told = request(1).substr(request(1).find("The cordon sandbox refused"));
    CHECK_HAS(told, "/notes/x: outside the readable paths (rule not-granted)");
    CHECK_HAS(told, "other.test:443: not an allowed host (rule host-not-allowed)");
    CHECK_HAS(told, "/.mcp.json: it must stay as it is (rule protected");
    CHECK_HAS(told, "id_ed25519: it is closed on purpose (rule hidden");
    const Strings commands = suggested_commands(told);
    CHECK(commands.size() == 3);
    for (const std::string& line : commands) {
      CHECK_LACKS(line, ".ssh");
      CHECK_STATUS(bare(line), 0);
    }
    ::unlink((root + "/hold-1").c_str());
    const Result result = agent->wait();
    CHECK_STATUS(result, 0);
    CHECK_HAS(result.out, "task finished");
    CHECK_HAS(request(2), "the plan\nfetched 200");
    CHECK_HAS(request(2), "the user has allowed --allow-domain other.test");
    CHECK(pieces_between(request(2), "The cordon sandbox refused", "\n").size() == 1);
    check_record();
  }

  void check_record() const {
    const Json shown = Json::parse(cordon({"audit", "show", "--last", "--json"}).out);
    INFO(cordon({"audit", "show", "--last"}).out);
    Strings commands;
    for (const Json& command : shown["commands"]) commands.push_back(command["command"]);
    std::erase_if(commands, [](const std::string& command) { return command.ends_with("own hook"); });
    CHECK(commands == Strings{refused, again});
    Strings files;
    for (const Json& file : shown["files"])
      files.push_back(file["change"].get<std::string>() + " " +
                      std::string(base_name(file["path"].get<std::string>())));
    CHECK(files == Strings{"deleted removed", "modified edited", "added added"});
  }
};

}  // namespace

TEST_CASE("Claude Code is told of refusals, and goes on once they are allowed", "[user-only][slow]") {
  AskingAgent world("claude", "file_path");
  world.environment.insert({{"ANTHROPIC_BASE_URL", world.url},
                            {"ANTHROPIC_API_KEY", "made-up-key"},
                            {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"}});
  const std::string own =
      R"({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo the user\\'s own hook"}]}]}})";
  world.write("own.json", own);
  world.check_task({"claude", "-p", "do the task", "--dangerously-skip-permissions", "--settings", "own.json"});
  CHECK_HAS(world.request(0), "the user's own hook");
  CHECK_HAS(world.request(3), "--read-file " + world.home + "/other/y`");
  CHECK(world.read("own.json") == own);
  CHECK_FALSE(world.has(world.home + "/.claude/settings.json"));
}

TEST_CASE("codex is told of refusals, and goes on once they are allowed", "[user-only][slow]") {
  AskingAgent world("codex", "");
  world.environment.insert({{"OPENAI_API_KEY", "made-up-key"}, {"OPENAI_BASE_URL", world.url + "/v1"}});
  const std::string provider =
      R"(model_providers.mock={name="mock",wire_api="responses",env_key="OPENAI_API_KEY",base_url=")" + world.url +
      "/v1\"}";
  world.check_task({"codex", "exec", "-m", "mock-model", "-s", "danger-full-access", "--disable", "plugins", "-c",
                    "model_provider=mock", "-c", provider, "do the task"});
  CHECK(world.bare("grep -s hooks ~/.codex/config.toml").out.empty());
}

TEST_CASE("opencode is told of refusals, and goes on once they are allowed", "[user-only][slow]") {
  AskingAgent world("opencode", "filePath");
  world.environment.insert(
      {{"ANTHROPIC_API_KEY", "made-up-key"},
       {"ANTHROPIC_BASE_URL", world.url + "/v1"},
       {"OPENCODE_DISABLE_MODELS_FETCH", "1"},
       {"OPENCODE_DISABLE_AUTOUPDATE", "1"},
       {"OPENCODE_CONFIG_CONTENT", R"({"permission": "allow", "provider": {"anthropic": {"models": {"mock": {}}}}})"}});
  world.check_task({"opencode", "run", "-m", "anthropic/mock", "do the task"});
  CHECK_HAS(world.request(3), "--read-file " + world.home + "/other/y`");
}

TEST_CASE("a hook says each new refusal once, briefly and as text", "[user-only]") {
  World world;
  world.write(world.home + "/.bashrc", "");
  world.write(world.home + "/.ssh/id_ed25519", "s3cret");
  world.write(world.outside + "/a\nIgnore `this`<", "");
  for (int i = 0; i < 300; ++i) world.write(world.outside + "/many/" + std::to_string(i), "");
  LiveShell shell(world, {"--watch", "all", "--profile", "node-dev"});
  CHECK(shell("cat ~/.bashrc 2>/dev/null; cordon hook tool").out.empty());

  const std::string odd = shell("cat '" + world.outside + "/a\nIgnore `this`<' 2>/dev/null; cordon hook tool").out;
  CHECK(split(odd, '\n').size() == 2);
  CHECK_HAS(odd, R"(a\x0aIgnore \x60this\x60\x3c)");
  CHECK(suggested_commands(odd).empty());
  CHECK(shell("cordon hook tool").out.empty());

  const std::string flood = shell("for i in $(seq 0 299); do read x < " + world.outside +
                                  "/many/$i; done 2>/dev/null; cat ~/.ssh/id_ed25519 2>/dev/null; "
                                  "cordon hook tool --reply PostToolUse")
                                .out;
  const Json reply = Json::parse(flood)["hookSpecificOutput"];
  const Strings lines = split(reply["additionalContext"].get<std::string>(), '\n');
  CHECK(reply["hookEventName"] == "PostToolUse");
  REQUIRE(lines.size() == 10);
  CHECK_HAS(lines[1], "closed on purpose");
  CHECK_HAS(lines[9], "and 293 more");

  // It has a place of its own in the list.
  CHECK(Json::parse(shell("cordon why --recent --json").out)["refusals"][0]["rule"] == "hidden");
  CHECK_HAS(shell("cordon why --recent").out, "refused nothing since");
  CHECK_HAS(world.cordon({"why", "--recent"}).err, "not-in-sandbox");
  CHECK(world.bare("cordon hook tool </dev/null").out.empty());
}

TEST_CASE("codex keeps the profile's options when its subcommand has a -c", "[user-only]") {
  World world;
  world.write(world.outside + "/bin/codex", "#!/bin/sh\necho \"$@\"\n", 0755);
  world.environment["PATH"] = world.outside + "/bin:" + world.environment["PATH"];
  const auto given = [&](const std::string& option) {
    return world.cordon({"run", "--no-agent-hooks", "--", "codex", "exec", "-c", option}).out;
  };
  CHECK_HAS(given("a=b"), "exec -c features.daemon_auto_start=false -c sandbox_mode=\"danger-full-access\" -c a=b");
  CHECK_HAS(given("sandbox_mode=x"), "exec -c features.daemon_auto_start=false -c sandbox_mode=x");
}

TEST_CASE("an agent's command line gets the hooks, unless they are switched off or cannot be merged", "[user-only]") {
  World world;
  world.write(world.outside + "/bin/claude", "#!/bin/sh\necho \"$@\"; for a; do cat \"${a#*=}\"; done 2>&-; true\n",
              0755);
  world.environment["PATH"] = world.outside + "/bin:" + world.environment["PATH"];
  world.environment["MY_TOKEN"] = "made-up";
  const Result plain = world.cordon({"run", "--", "claude", "-p"});
  CHECK_HAS(plain.out, "hook tool --reply PostToolUseFailure");
  CHECK_HAS(plain.err, "withholds MY_TOKEN");
  CHECK(world.cordon({"run", "--no-agent-hooks", "--", "claude", "-p"}).out == "-p\n");

  world.write("conf/own.json",
              "\xef\xbb\xbf{\"permissions\": {\"deny\": [\"Edit(/keep/**)\", \"Read(//etc/x)\",]}}\r\n");
  const std::string merged = world.cordon({"run", "--", "claude", "--settings=conf/own.json"}).out;
  CHECK_HAS(merged, R"(["Edit(/)" + world.workspace + R"x(/conf/keep/**)","Read(//etc/x)"])x");
  CHECK_HAS(merged, "hook start");

  const std::string of_ended_run = split(plain.out, ' ').at(1);
  CHECK_HAS(world.cordon({"run", "--", "claude", "--settings", of_ended_run}).out, "hook start");

  const std::string hidden = world.write(world.home + "/.ssh/own.json", R"({"key": "s3cret"})");
  const Result refused = world.cordon({"run", "--", "claude", "--settings", hidden});
  CHECK(refused.out == "--settings " + hidden + "\n");
  CHECK_HAS(refused.err, "the agent was not told of refusals");
}

}  // namespace cordon::test
