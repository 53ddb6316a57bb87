#include <nlohmann/json.hpp>

#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

Json query(const World& world, Strings arguments) {
  arguments.insert(arguments.begin(), "profile");
  arguments.emplace_back("--json");
  const Result result = world.cordon(arguments);
  CHECK_STATUS(result, 0);
  return Json::parse(result.out);
}

Json entry(const Json& list, const std::string& field, const std::string& value) {
  for (const Json& item : list) {
    if (item[field] == value) return item;
  }
  return Json::object();
}

}  // namespace

TEST_CASE("a new profile is listed and shown with the origin of each rule", "[user-only]") {
  const World world;
  CHECK_STATUS(world.cordon({"profile", "init", "mine", "--extends", "claude"}), 0);
  CHECK_STATUS(world.cordon({"profile", "validate", "mine"}), 0);
  CHECK(query(world, {"diff", "claude", "mine"}) == Json::parse(R"({"added": [], "removed": []})"));

  const std::string text = R"({"extends": "claude", "watch": "writes", "filesystem": {"read": ["/data\u001b[2J"]}})";
  const std::string path = world.write(world.home + "/.config/cordon/profiles/mine.json", text);
  CHECK_HAS(world.cordon({"profile", "init", "mine"}).err, "profile-exists");
  CHECK(world.read(path) == text);

  const Json rules = query(world, {"show", "mine"})["rules"];
  CHECK(entry(rules, "key", "watch")["origin"] == "profile mine");
  CHECK(entry(rules, "value", "~/.claude.json")["origin"] == "profile claude");
  CHECK(entry(rules, "value", "~/.ssh")["origin"] == "group deny_credentials");
  CHECK_HAS(world.cordon({"profile", "show", "mine"}).out, "/data\\x1b[2J");
  const Json difference = query(world, {"diff", "claude", "mine"});
  CHECK(difference["added"].size() == 2);
  CHECK(entry(difference["removed"], "key", "watch")["value"] == "refusals");

  world.write(world.home + "/.config/nono/profiles/mine.json", "{broken");
  const Json listed = query(world, {"list"});
  CHECK(entry(listed, "name", "mine")["source"] == "user");
  CHECK(entry(listed, "source", "nono")["shadowed"] == true);
  CHECK_HAS(entry(listed, "source", "nono")["description"].get<std::string>(), "invalid");
}

TEST_CASE("validate exits 1 and names the line", "[user-only]") {
  const World world;
  world.write("p.json", "{\n  \"network\": {\"alow_domain\": []}\n}");
  const Result result = world.cordon({"profile", "validate", "p.json"});
  CHECK_STATUS(result, 1);
  CHECK_HAS(result.err, "p.json:2: unknown key \"network.alow_domain\"");
  CHECK(Json::parse(world.cordon({"profile", "validate", "--json", "p.json"}).out)["valid"] == false);
  world.write("p.json", R"({"network": {"allow_domain": ["not a host"]}})");
  CHECK_STATUS(world.cordon({"profile", "validate", "p.json"}), 1);
  for (const Json& profile : query(world, {"list"}))
    CHECK(query(world, {"validate", profile["name"]})["valid"] == true);
}

TEST_CASE("groups and the schema describe what a profile may say", "[user-only]") {
  const World world;
  CHECK(entry(query(world, {"groups"}), "name", "deny_credentials")["default"] == true);
  CHECK(entry(query(world, {"groups", "git_config"})["rules"], "value", "~/.gitconfig")["key"] ==
        "filesystem.read_file");
  CHECK_HAS(world.cordon({"profile", "groups", "git_confg"}).err, "did you mean git_config");
  const Json schema = query(world, {"schema"});
  CHECK(schema["additionalProperties"] == false);
  CHECK(schema["properties"]["isolation"]["properties"]["tier"]["enum"][3] == "container");
  CHECK_FALSE(query(world, {"schema", "--config"})["properties"].contains("filesystem"));
}

TEST_CASE("validate refuses what a run would refuse", "[user-only]") {
  const World world;
  for (const auto& [text, code] :
       {std::pair{R"({"waive": ["nosuch"]})", "unknown-guarantee"},
        std::pair{R"({"network": {"credentials": ["nosuch"]}})", "unknown-credential"},
        std::pair{R"({"security": {"capability_elevation": true, "approval_defaults": {"backend": "nosuch"}}})",
                  "bad-approval-backend"}}) {
    world.write("p.json", text);
    CHECK_HAS(world.cordon({"profile", "validate", "./p.json"}).err, code);
    CHECK_HAS(world.run({"--profile", "./p.json"}, "true").err, code);
  }
  world.write("p.json",
              R"({"network": {"credentials": ["openai"]}, "open_urls": {"allow_origins": ["example.test"]}})");
  const Result valid = world.cordon({"profile", "validate", "./p.json"});
  CHECK_STATUS(valid, 0);
  CHECK_HAS(valid.err, "is not an origin");
}

}  // namespace cordon::test
