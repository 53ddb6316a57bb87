#include <nlohmann/json.hpp>

#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

struct NonoUser : World {
  void nono(const std::string& name, const std::string& text) const {
    write(home + "/.config/nono/profiles/" + name + ".json", text);
  }
  void own(const std::string& name, const std::string& text) const {
    write(home + "/.config/cordon/profiles/" + name + ".json", text);
  }
  // The same text as nono's file `theirs` and as cordon's file `ours`.
  void both(const std::string& text) const {
    nono("theirs", text);
    own("ours", text);
  }
  Json network(Strings flags) const {
    flags.insert(flags.begin(), {"policy", "resolve", "--json"});
    const Result result = cordon(flags);
    CHECK_STATUS(result, 0);
    return Json::parse(result.out)["network"];
  }
  std::string notices(const std::string& name) const { return cordon({"profile", "validate", name}).err; }
  bool allows(const std::string& profile, Strings question) const {
    question.insert(question.begin(), {"why", "-p", profile});
    const Result result = cordon(question);
    INFO(result);
    CHECK(result.status == 0);
    return result.out.starts_with("allowed");
  }
};

}  // namespace

TEST_CASE("nono's own claude and default files are used, and packs are found", "[user-only]") {
  const NonoUser world;
  world.nono("claude", R"({"extends": "claude", "filesystem": {"deny": ["a"]}})");
  world.nono("default", R"({"filesystem": {"deny": ["b"]}, "network": {"block": false}})");
  for (const char* path : {"a", "b"}) CHECK_FALSE(world.allows("claude", {"--path", path}));
  CHECK(world.allows("claude", {"--path", "c"}));
  CHECK(world.network({})["mode"] == "open");
  world.own("plain", "{}");
  CHECK(world.network({"-p", "plain"})["mode"] == "off");
  CHECK_HAS(world.cordon({"run", "--dry-run", "--", "claude"}).err + world.notices("claude"), "nono's");

  world.nono("pi", R"({"extends": "nolabs-ai/pi"})");
  CHECK_STATUS(world.cordon({"profile", "validate", "pi"}), 0);
  world.nono("agent", R"({"extends": "nolabs-ai/agent"})");
  CHECK_HAS(world.notices("agent"), "install that pack");
  const std::string pack = world.home + "/.config/nono/packages/nolabs-ai/agent";
  world.write(pack + "/package.json", R"({"artifacts": [{"type": "profile", "path": "policy.json"}]})");
  world.write(pack + "/policy.json", R"({"network": {"allow_domain": ["agent.test"]}})");
  CHECK(world.allows("agent", {"--host", "agent.test"}));
}

TEST_CASE("a nono file's network merges as in nono, and cordon's own says where it is wider", "[user-only]") {
  NonoUser world;
  world.environment["OPENAI_API_KEY"] = "made-up";
  world.both(R"({"extends": "opencode", "network": {"allow_domain": ["api.test"]}})");
  CHECK(world.network({"-p", "theirs"})["allow"].size() == 1);
  CHECK(world.network({"-p", "theirs"})["credentials"].empty());
  CHECK(world.network({"-p", "ours"})["allow"].size() > 10);

  world.own("closed", R"({"network": {"block": true}})");
  world.both(R"({"extends": "closed", "network": {"block": false}})");
  CHECK(world.network({"-p", "theirs"})["mode"] == "off");
  CHECK(world.network({"-p", "ours"})["mode"] == "open");
  CHECK_HAS(world.notices("ours"), "opens the network that profile closed blocks");
  const std::string declared = world.write(
      "p.json",
      R"({"$schema": "https://nono.sh/schemas/nono-profile.schema.json", "extends": "closed", "network": {"block": false}})");
  CHECK(world.network({"-p", declared})["mode"] == "off");

  world.both(R"({"network": {"block": false, "connect_port": [5432]}})");
  CHECK(world.network({"-p", "theirs"})["mode"] == "off");
  CHECK(world.network({"-p", "theirs"})["connect_ports"] == Json{"5432"});
  CHECK_HAS(world.notices("ours"), "connect_port limits nothing");

  world.own("keyed",
            R"({"network": {"credentials": ["api"], "custom_credentials": {"api": {"upstream": "https://api.test",
      "credential_key": "env://OPENAI_API_KEY", "env_var": "KEY", "endpoint_rules": [{"method": "*", "path": "/**"}]}}}})");
  world.both(R"({"extends": "keyed", "network": {"credentials": []}})");
  CHECK(world.network({"-p", "theirs"})["credentials"].empty());
  CHECK_HAS(world.notices("ours"), "inherited ones stay in use");
  world.both(R"({"extends": "keyed", "network": {"custom_credentials": {"api": {"upstream": "https://api.test",
      "credential_key": "env://OPENAI_API_KEY", "env_var": "KEY", "endpoint_rules": [{"method": "GET", "path": "/a"}]}}}})");
  CHECK(world.network({"-p", "theirs"})["credentials"][0]["endpoints"].size() == 1);
  CHECK_HAS(world.notices("ours"), "keeps the key and endpoint rules");
}

TEST_CASE("a nono file's tools are held as in nono", "[user-only]") {
  NonoUser world;
  world.own("base", R"({"command_policies": {"commands": {"env": {"from": {"session": "deny"}}}}})");
  world.both(
      R"({"extends": "base", "command_policies": {"commands": {"env": {"from": {"session": {"sandbox": {}}}}}}})");
  CHECK_STATUS(world.run({"-p", "theirs"}, "env"), 126);
  CHECK_STATUS(world.run({"-p", "ours"}, "env"), 0);
  CHECK_HAS(world.notices("ours"), "lifts that");

  world.environment["NODE_OPTIONS"] = "--require=x";
  world.environment["NODE_ENV"] = "test";
  world.both(R"({"command_policies": {"commands": {"env": {"sandbox": {"environment": {"allow_vars": ["NODE_*"]}},
      "invocation_policy": {"allow": [{"argv": {"contains": ["A=1", "B=2"]}}]}}}}})");
  const Result result = world.run({"-p", "theirs"}, "env A=1 B=2");
  CHECK_HAS(result.out, "NODE_ENV=test");
  CHECK_LACKS(result.out, "NODE_OPTIONS");
  CHECK_STATUS(world.run({"-p", "theirs"}, "env B=2 A=1"), 126);
  CHECK_STATUS(world.run({"-p", "ours"}, "env B=2 A=1"), 0);
}

TEST_CASE("a nono file's grants and variables mean what they meant", "[user-only]") {
  NonoUser world;
  const std::string login = world.write(world.home + "/.config/gh/hosts.yml", "x");
  const std::string data = world.write(world.home + "/data-1/a", "x");
  world.environment["MY_TOKEN"] = "made-up";
  world.both(
      R"({"filesystem": {"read": ["~/data-*", "~/.config/gh"]}, "environment": {"set_vars": {"A": "$MY_TOKEN:$HOME"}}})");
  for (const std::string& path : {login, data}) {
    CHECK(world.allows("theirs", {"--path", path}));
    CHECK_FALSE(world.allows("ours", {"--path", path}));
  }
  CHECK(world.run({"-p", "theirs"}, "echo \"$A\"").out == "$MY_TOKEN:" + world.home + "\n");
  const std::string banner = world.run({"-p", "ours"}, "true").err;
  for (const char* piece : {"cannot be a glob", "~/.config/gh is not granted", "the value of MY_TOKEN"})
    CHECK_HAS(banner, piece);
  for (const char* name : {".secrets", ".credentials", ".keys", ".gcloud", ".op", ".terraform.d", ".env", ".envrc"})
    CHECK_FALSE(world.allows("default", {"--read", world.home, "--path", world.write(world.home + "/" + name, "x")}));
  world.own("idle",
            R"({"filesystem": {"read": ["$NOWHERE"]}, "network": {"block": true, "allow_domain": ["a.test"]}})");
  for (const char* piece : {"unset variable", "the network is blocked"}) CHECK_HAS(world.notices("idle"), piece);
}

TEST_CASE("an endpoint rule that denies takes nono's wider reading, and one that allows does not", "[user-only]") {
  NonoUser world;
  world.environment["KEY"] = "made-up";
  const auto with_policy = [&](const std::string& policy) {
    world.both(R"({"network": {"credentials": ["api"], "custom_credentials": {"api": {"upstream": "https://api.test",
        "credential_key": "env://KEY", "env_var": "KEY", "endpoint_policy": )" +
               policy + "}}}}");
  };
  const auto passes = [&](const char* profile, const char* method, const std::string& path) {
    return world.allows(profile, {"--method", method, "--host", "https://api.test" + path});
  };
  const std::string deny =
      R"("deny": [{"method": "*", "path": "/repos/*/*/{keys,hooks}"}, {"method": "DELETE", "path": "/repos/*"}])";
  with_policy(R"({"default": "allow", )" + deny + "}");
  for (const char* profile : {"theirs", "ours"}) {
    CHECK(passes(profile, "GET", "/repos/a/b/issues"));
    CHECK_FALSE(passes(profile, "POST", "/repos/a/b/hooks"));
    CHECK_FALSE(passes(profile, "DELETE", "/repos/a/b"));
  }
  with_policy("{" + deny + "}");
  CHECK(passes("ours", "GET", "/user"));
  CHECK_FALSE(passes("theirs", "GET", "/user"));
  with_policy(R"({"allow": [{"method": "GET", "path": "/{a,b}/*"}]})");
  CHECK(passes("theirs", "GET", "/b/x"));
  CHECK_FALSE(passes("theirs", "GET", "/b/x/y"));
}

TEST_CASE("a nono file keeps what nono's default hides, and is told of what cordon's adds", "[user-only]") {
  const NonoUser world;
  const std::string start_file = world.write(world.home + "/.bashrc", "export TOKEN=x");
  world.both(R"({"filesystem": {"read": ["~"]}})");
  CHECK(world.allows("ours", {"--path", start_file}));
  CHECK_FALSE(world.allows("theirs", {"--path", start_file}));
  CHECK_HAS(world.notices("theirs"), "has no workdir.access");
  world.nono("theirs",
             R"({"extends": "claude", "filesystem": {"read": ["~"]}, "groups": {"exclude": ["deny_shell_configs"]}})");
  CHECK(world.allows("theirs", {"--path", start_file}));
  CHECK(world.notices("theirs").empty());
  CHECK_FALSE(world.allows("default", {"--allow", world.home, "--op", "write", "--path",
                                       world.home + "/.config/nono/packages/a/b/package.json"}));
}

TEST_CASE("repeated profiles merge, and nono's spellings of flags work", "[user-only]") {
  NonoUser world;
  world.own("a", R"({"network": {"allow_domain": ["a.test"]}})");
  world.own("b", R"({"network": {"allow_domain": ["b.test"]}})");
  CHECK(world.network({"-p", "a", "-p", "b"})["allow"].size() == 2);
  CHECK(world.network({"-p", "a", "--extends", "b"})["allow"].size() == 2);
  const Json network =
      world.network({"--proxy-allow", "a.test,b.test", "--allow-port", "80,81", "--allow-connect-port", "22"});
  CHECK((network["allow"].size() == 2 && network["open_ports"].size() == 2 && network["connect_ports"].size() == 1));
  CHECK(world.network({"-p", "a", "--net-block"})["mode"] == "off");
  for (const char* host : {"api.anthropic.com", "pypi.org"})
    CHECK(world.allows("claude", {"-p", "mise-dev", "--host", host}));
  world.environment["SECRET"] = "made-up";
  CHECK(world.run({"--env-credential", "env://SECRET,env://SECRET=COPY"}, "echo $SECRET $COPY").out ==
        "made-up made-up\n");
  CHECK_HAS(world.run({"--rollback-dest", "x"}, "true").err, "XDG_STATE_HOME");
  CHECK_HAS(world.cordon({"setup", "--help"}).out, "cordon doctor");
  CHECK(world.cordon({"--silent", "run", "true"}).err.empty());
  CHECK_LACKS(world.run({"--suppress-save-prompt", world.outside}, "touch " + world.outside + "/a 2>/dev/null").err,
              world.outside);
  CHECK_HAS(world.run({}, "touch " + world.outside + "/a 2>/dev/null").err, world.outside);
  const Result silent =
      world.cordon({"--silent", "run", "--no-rollback", "--memory", "1Gi", "--dry-run", "--", "true"});
  CHECK_STATUS(silent, 0);
  world.environment["NONO_BLOCK_NET"] = "1";
  CHECK(world.network({"-p", "a"})["mode"] == "off");
  CHECK_HAS(world.run({"--allow-net"}, "true").err, "NONO_BLOCK_NET contradicts --allow-net");
  world.environment["NONO_DENY_DOMAIN"] = "a.test";
  CHECK_HAS(world.run({}, "true").err, "does not read NONO_DENY_DOMAIN");
}

}  // namespace cordon::test
