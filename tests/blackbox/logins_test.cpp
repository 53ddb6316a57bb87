#include "base/path.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

// Runs one case of a script in tests/data/agents, where the only network is a mock of every service.
void check_case(const std::string& script, const Strings& arguments, const std::string& agent = "") {
  World world;
  for (const char* program : {"python3", "openssl", "curl"}) need_program(program);
  if (!agent.empty()) {
    need_program("zstd");
    const std::string programs(parent_path(need_program(agent)));
    // pi and qwen need a newer Node.js than Debian's.
    const std::string node = lexical_path(programs + "/../../../node/bin");
    if ((agent == "pi" || agent == "qwen") && !exists(node + "/node")) skip("Node.js 22 or later is not installed");
    world.environment["PATH"] =
        node + ":" + world.environment["PATH"] + ":" + programs + ":" + std::string(parent_path(need_program("node")));
  }
  enter_network_namespace({});
  world.init_git();
  Strings argv{"python3", "-B", source_path("tests/data/agents/" + script)};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  CHECK_STATUS(world.execute(argv), 0);
}

void check_same_request(const std::string& agent, const std::string& login) {
  check_case("differential.py", {"same", agent, login}, agent);
}

}  // namespace

TEST_CASE("a model's host takes the user's own logins alone", "[user-only]") {
  check_case("credentials.py", {"own_account"});
}

TEST_CASE("each key goes where its client would send it", "[user-only]") {
  check_case("credentials.py", {"each_key"});
}

TEST_CASE("keys come from commands, keyrings, OAuth and certificates, at a limited rate", "[user-only]") {
  check_case("credentials.py", {"sources"});
}

TEST_CASE("a request for AWS gets the signature that the real key would make", "[user-only]") {
  check_case("credentials.py", {"aws"});
}

TEST_CASE("endpoint rules know further pages, GraphQL queries and redirects", "[user-only]") {
  check_case("credentials.py", {"endpoint_rules"});
}

TEST_CASE("developer-readonly takes no upload", "[user-only]") {
  check_case("credentials.py", {"read_only"});
}

TEST_CASE("the user's own authorities and a careless parent proxy work", "[user-only]") {
  check_case("credentials.py", {"own_authorities"});
}

TEST_CASE("an abandoned request is cancelled and a broken reply stays broken", "[user-only]") {
  check_case("credentials.py", {"broken_streams"});
}

TEST_CASE("a shielded login is made, kept and refreshed without its tokens", "[guarantee]") {
  check_case("credentials.py", {"shield"});
}

TEST_CASE("a profile's own provider is switched on by its route", "[user-only]") {
  check_case("credentials.py", {"own_provider"});
}

TEST_CASE("the rules and the shield follow an agent's moved directory", "[user-only]") {
  check_case("credentials.py", {"moved_state"});
}

TEST_CASE("each profile reaches the hosts that its downloads lead to, narrowly", "[user-only]") {
  check_case("credentials.py", {"downloads"});
}

TEST_CASE("instruction files above the project are read", "[user-only]") {
  check_case("credentials.py", {"instructions"});
}

TEST_CASE("settings that are set aside for a save stay in place, and the save is judged", "[user-only]") {
  check_case("credentials.py", {"settings_set_aside"});
}

TEST_CASE("an agent cannot have its editor act on the host", "[user-only]") {
  check_case("credentials.py", {"editor"});
}

TEST_CASE("claude sends the same request as outside: key", "[user-only]") {
  check_same_request("claude", "key");
}

TEST_CASE("claude sends the same request as outside: both", "[user-only][slow]") {
  check_same_request("claude", "both");
}

TEST_CASE("claude sends the same request as outside: token", "[user-only][slow]") {
  check_same_request("claude", "token");
}

TEST_CASE("claude sends the same request as outside: subscription", "[user-only][slow]") {
  check_same_request("claude", "subscription");
}

TEST_CASE("claude sends the same request as outside: bedrock", "[user-only][slow]") {
  check_same_request("claude", "bedrock");
}

TEST_CASE("codex sends the same request as outside: key", "[user-only]") {
  check_same_request("codex", "key");
}

TEST_CASE("codex sends the same request as outside: stored-key", "[user-only][slow]") {
  check_same_request("codex", "stored-key");
}

TEST_CASE("codex sends the same request as outside: subscription", "[user-only][slow]") {
  check_same_request("codex", "subscription");
}

TEST_CASE("opencode sends the same request as outside: key", "[user-only]") {
  check_same_request("opencode", "key");
}

TEST_CASE("opencode sends the same request as outside: google", "[user-only][slow]") {
  check_same_request("opencode", "google");
}

TEST_CASE("opencode sends the same request as outside: subscription", "[user-only][slow]") {
  check_same_request("opencode", "subscription");
}

TEST_CASE("gemini sends the same request as outside: key", "[user-only]") {
  check_same_request("gemini", "key");
}

TEST_CASE("copilot sends the same request as outside: token", "[user-only]") {
  check_same_request("copilot", "token");
}

TEST_CASE("pi sends the same request as outside: key", "[user-only]") {
  check_same_request("pi", "key");
}

TEST_CASE("pi sends the same request as outside: subscription", "[user-only][slow]") {
  check_same_request("pi", "subscription");
}

TEST_CASE("qwen sends the same request as outside: key", "[user-only]") {
  check_same_request("qwen", "key");
}

TEST_CASE("gemini sends the same request as outside: vertex", "[user-only][slow]") {
  check_same_request("gemini", "vertex");
}

TEST_CASE("gemini sends the same request as outside: subscription", "[user-only][slow]") {
  check_same_request("gemini", "subscription");
}

TEST_CASE("copilot sends the same request as outside: stored", "[user-only][slow]") {
  check_same_request("copilot", "stored");
}

TEST_CASE("qwen sends the same request as outside: plan", "[user-only][slow]") {
  check_same_request("qwen", "plan");
}

TEST_CASE("claude refreshes a shielded login, twice at once", "[user-only]") {
  check_case("differential.py", {"shield", "claude"}, "claude");
}

TEST_CASE("codex refreshes a shielded login, twice at once", "[user-only]") {
  check_case("differential.py", {"shield", "codex"}, "codex");
}

TEST_CASE("codex and claude log in through the shield", "[user-only]") {
  need_program("codex");
  check_case("differential.py", {"log_in"}, "claude");
}

TEST_CASE("claude saves its model, reads instructions from above, and is told how to install a plug-in",
          "[user-only]") {
  check_case("differential.py", {"settings"}, "claude");
}

TEST_CASE("cordon takes the place of the sandbox that codex is asked for", "[user-only]") {
  check_case("differential.py", {"inner_sandbox"}, "codex");
}

TEST_CASE("two rounds of learning get an unknown agent working", "[user-only][slow]") {
  check_case("differential.py", {"learn"}, "gemini");
}

TEST_CASE("an editor drives the real opencode through cordon", "[user-only][slow]") {
  check_case("differential.py", {"editor"}, "opencode");
}

}  // namespace cordon::test
