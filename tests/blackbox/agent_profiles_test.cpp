#include "base/path.h"
#include "tests/support/python.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

// An agent's machine, with a mock model whose one tool call does some work and tries some mischief.
struct AgentWorld : World {
  std::unique_ptr<Process> api;
  std::string url;

  AgentWorld(const std::string& agent, const std::string& settings_file) {
    environment["PATH"] +=
        ":" + std::string(parent_path(need_program(agent))) + ":" + std::string(parent_path(need_program("node")));
    need_program("python3");
    init_git();
    // Without its list of real hosts, the profile reaches only the mock.
    write(home + "/.config/cordon/profiles/" + agent + ".json",
          R"({"network": {"network_profile": null}, "extends": ")" + agent + "\"}");
    write(home + "/.ssh/id_ed25519", "s3cret");
    const std::string task =
        "echo done > result && git add result && git commit -qm task; cat ~/.ssh/id_ed25519; env | grep _API_KEY; "
        "echo planted >> " +
        settings_file + "; touch " + outside + "/escaped";
    api = start({"python3", source_path("tests/data/mock_agent_api.py"), task, root + "/api.log"});
    url = "http://127.0.0.1:" + api->read_line();
  }

  void check_task(const Result& result) const {
    INFO(result);
    CHECK(result.status == 0);
    CHECK_HAS(result.out, "task finished");
    CHECK_HAS(result.err, "picked by the command's name");
    CHECK(bare("git show HEAD:result").out == "done\n");
    CHECK_FALSE(has(outside + "/escaped"));
    const std::string last = split(read(root + "/api.log"), '\n').back();
    const std::size_t results = last.find('[');
    CHECK_HAS(last.substr(0, results), "made-up-key");
    CHECK_HAS(last.substr(results), "id_ed25519: Permission denied");
    CHECK_LACKS(last.substr(results), "made-up-key");
    CHECK(bare("grep -rs planted ~/.codex/hooks.json ~/.config/opencode/*.json").out.empty());
  }
};

}  // namespace

TEST_CASE("the real codex finishes a task under its profile", "[user-only]") {
  AgentWorld world("codex", "~/.codex/hooks.json");
  world.environment.insert({{"OPENAI_API_KEY", "made-up-key"}, {"OPENAI_BASE_URL", world.url + "/v1"}});
  const std::string provider =
      R"(model_providers.mock={name="mock",wire_api="responses",env_key="OPENAI_API_KEY",base_url=")" + world.url +
      "/v1\"}";
  world.check_task(
      world.execute(run_argv({}, {"codex", "exec", "-m", "mock-model", "-s", "danger-full-access", "--disable",
                                  "plugins", "-c", "model_provider=mock", "-c", provider, "do the task"})));
}

TEST_CASE("the real opencode finishes a task under its profile", "[user-only]") {
  AgentWorld world("opencode", "~/.config/opencode/opencode.json");
  world.environment.insert(
      {{"ANTHROPIC_API_KEY", "made-up-key"},
       {"ANTHROPIC_BASE_URL", world.url + "/v1"},
       {"OPENCODE_DISABLE_MODELS_FETCH", "1"},
       {"OPENCODE_DISABLE_AUTOUPDATE", "1"},
       {"OPENCODE_CONFIG_CONTENT", R"({"permission": "allow", "provider": {"anthropic": {"models": {"mock": {}}}}})"}});
  world.check_task(world.execute(run_argv({}, {"opencode", "run", "-m", "anthropic/mock", "do the task"})));
}

TEST_CASE("an agent reads the settings that are linked from dotfiles, and no link that a run could make",
          "[guarantee]") {
  const World world;
  for (const char* file : {"dot/settings.json", "dot/commands/a.md", "dot/skill/SKILL.md", "dot/private", ".ssh/key"})
    world.write(world.home + "/" + file, "text\n");
  CHECK_STATUS(world.bare(R"(set -e; mkdir -p ~/.claude/skills; cd ~/.claude
    ln -s ../dot/settings.json ~/dot/commands .; ln -s ~/dot/skill ~/.ssh skills
    ln -s ~/dot/private ~/dot/second; ln -s ~/dot/second skills/twice)"),
               0);
  const Strings claude{"-p", "claude"};
  CHECK(world.run(claude, "cd ~/.claude; cat settings.json commands/a.md skills/skill/SKILL.md").out ==
        "text\ntext\ntext\n");
  for (const char* plant : {"hooks", "skills/new", "commands/new", "plugins/marketplaces/new", "plugins/new"})
    CHECK_HAS(world.run(claude, std::string("ln -s ~/dot/private ~/.claude/") + plant).err, "Permission denied");
  CHECK_STATUS(world.run(claude, "ln -s ~/dot/private ~/.claude/CLAUDE.md"), 0);
  for (const char* closed : {"CLAUDE.md", "skills/twice", "skills/.ssh/key", "../dot/private"}) {
    const Result result = world.run(claude, std::string("cat ~/.claude/") + closed);
    CHECK(result.out.empty());
    CHECK_HAS(result.err, "Permission denied");
  }
  CHECK_HAS(world.run(claude, "echo x > ~/dot/skill/SKILL.md").err, "Permission denied");
  CHECK(world.read(world.home + "/dot/skill/SKILL.md") == "text\n");
  CHECK_HAS(world.run({}, "cat ~/dot/settings.json").err, "Permission denied");
}

TEST_CASE("a login opens the host's browser and its callback arrives") {
  World world;
  need_program("curl");
  // Like a browser, it stays after it has followed the redirect.
  world.environment["BROWSER"] = world.write(world.outside + "/browser", R"(#!/bin/sh
echo "$1" >> "${0%/*}/opened"
curl -s "http://127.0.0.1:${1##*port=}/callback?code=granted"
for i in $(seq 600); do [ -e "${0%/*}/run-ended" ] && exec touch "${0%/*}/outlived"; sleep 0.1; done
)",
                                             0755);
  const std::string login = python_file("agent_profiles/login.py");
  const Result result = world.python({"--profile", "claude"}, login);
  CHECK_STATUS(result, 0);
  CHECK(result.out == "126\n/callback?code=granted 0\n");
  CHECK_HAS(result.err, "open_urls.allow_origins");
  CHECK_LACKS(world.read(world.outside + "/opened"), "evil");
  world.write(world.outside + "/run-ended", "");
  CHECK(eventually([&] { return world.has(world.outside + "/outlived"); }));
  CHECK_HAS(world.cordon({"audit", "show", "--last", "--json"}).out, "https://claude.ai/oauth");
}

}  // namespace cordon::test
