#include "policy/profile/profile.h"

#include <algorithm>
#include <random>

#include "base/path.h"
#include "policy/build/build.h"
#include "policy/profile/platform.h"
#include "policy/profile/store.h"
#include "policy/rules/tiers.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

struct Machine : World {
  HostEnv host{.variables = environment, .cwd = workspace, .home = home, .uid = 1000};

  Settings load(const std::string& text) const { return load_settings(host, write(outside + "/p.json", text), "sh"); }
  Settings named(const std::string& name) const { return load_settings(host, name, "sh"); }
  void install(const std::string& name, const std::string& text) const {
    write(home + "/.config/cordon/profiles/" + name + ".json", text);
  }
};

// "CODE: cause: remedy", or "accepted".
std::string outcome(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code() + ": " + error.what() + ": " + error.remedy();
  }
  return "accepted";
}

std::string refusal(const Machine& machine, const std::string& text) {
  return outcome([&] { machine.load(text); });
}

std::string origin_of_grant(const Settings& settings, const std::string& path) {
  const auto found = std::ranges::find(settings.filesystem.grants, path, &GrantSetting::path);
  return found == settings.filesystem.grants.end() ? "" : found->origin.text();
}

bool restricts(const std::vector<RestrictionSetting>& rules, const std::string& pattern) {
  return std::ranges::find(rules, pattern, &RestrictionSetting::pattern) != rules.end();
}

}  // namespace

TEST_CASE("every built-in profile and group loads without a notice") {
  const Machine machine;
  for (const ProfileLocation& location : list_profiles(machine.host)) {
    const Settings settings = machine.named(location.name);
    CHECK(settings.notices.empty());
    CHECK(origin_of_grant(settings, "/usr") == "group system_read_linux_core");
    CHECK(restricts(settings.filesystem.hide, "~/.ssh"));
    CHECK(restricts(settings.filesystem.protect, ".mcp.json"));
  }
  for (const std::string& name : group_names()) CHECK((*load_group(name))["meta"]["description"]);
}

TEST_CASE("the command picks its profile unless one is named") {
  const Machine machine;
  const Settings picked = load_settings(machine.host, std::nullopt, "/usr/bin/claude");
  CHECK(picked.profile == "claude");
  CHECK(picked.profile_from_command);
  CHECK(picked.watch->value == "refusals");
  CHECK(picked.network.optional_credentials.at(0).value == "anthropic");
  CHECK_FALSE(load_settings(machine.host, "codex", "codex").command_options.empty());
  CHECK(load_settings(machine.host, "codex", "sh").command_options.empty());
  CHECK(load_settings(machine.host, "default", "claude").profile == "default");
  machine.write(machine.home + "/.config/nono/profiles/make.json", R"({"network": {"block": false}})");
  CHECK(load_settings(machine.host, std::nullopt, "make").profile == "default");
  CHECK(machine.named("make").network.block == false);
  for (const char* pack : {"nolabs-ai/claude", "always-further/claude@1.2", "claude-code"}) {
    CHECK(machine.named(pack).profile == "claude");
  }
}

TEST_CASE("lists merge and scalars override and config.json comes first") {
  const Machine machine;
  machine.write(machine.home + "/.config/cordon/config.json",
                R"({"sandbox_mode": "read-only", "isolation": {"container": {"cpus": 1.5}}})");
  CHECK(machine.named("default").mode->origin.text() == "config.json");
  CHECK(machine.named("default").mode->value == "read_only");
  machine.install("base", R"({"sandbox_mode": "workspace_write", "watch": "none", "filesystem": {"read": ["/a"]},
    "network": {"network_profile": "minimal"}, "command_args": ["-v"], "open_urls": {"allow_origins": ["https://a"]}})");
  const Settings settings = machine.load(R"({"extends": ["base"], "watch": "all", "scratch": null,
    "filesystem": {"read": ["/a", "/b"]}, "network": {"network_profile": null}, "command_args": ["-v"],
    "open_urls": {}, "groups": {"exclude": ["deny_credentials"]}})");
  CHECK(settings.mode->origin.text() == "profile base");
  CHECK(settings.watch->value == "all");
  CHECK(settings.container.cpus == "1.5");
  CHECK(std::ranges::count(settings.filesystem.grants, "/a", &GrantSetting::path) == 1);
  CHECK(origin_of_grant(settings, "/a") == "profile base");
  CHECK_HAS(origin_of_grant(settings, "/b"), "p.json");
  CHECK(settings.network.network_profiles.empty());
  CHECK(settings.command_args == Strings{"-v", "-v"});
  CHECK(settings.open_urls.allow_origins.empty());
  CHECK_FALSE(restricts(settings.filesystem.hide, "~/.ssh"));
}

TEST_CASE("a user profile can extend the built-in that it shadows") {
  const Machine machine;
  machine.install("claude", R"({"extends": "claude", "filesystem": {"read": ["/mine"]}})");
  machine.install("default", R"({"filesystem": {"read": ["/always"]}})");
  const Settings settings = machine.named("claude");
  for (const char* path : {"/mine", "/always", "/usr", "~/.claude"}) CHECK(origin_of_grant(settings, path) != "");
}

TEST_CASE("a profile name never leads into the workspace") {
  const Machine machine;
  for (const char* name : {"default", "claude", "planted"}) {
    machine.write(std::string(name) + ".json", R"({"filesystem": {"allow": ["/planted"]}})");
  }
  machine.write("mine.json", R"({"extends": ["default", "claude"]})");
  CHECK(origin_of_grant(machine.named("mine.json"), "/planted").empty());
  CHECK(restricts(machine.named("mine.json").filesystem.protect, machine.workspace + "/mine.json"));
  CHECK_HAS(outcome([&] { machine.named("planted"); }), "profile-not-found");
  machine.write("mine.json", R"({"extends": "planted"})");
  CHECK_HAS(outcome([&] { machine.named("mine.json"); }), "profile-in-workspace");
  machine.write("mine.json", R"({"extends": "./planted.json"})");
  CHECK(origin_of_grant(machine.named("mine.json"), "/planted") == "profile ./planted.json");
  machine.write(machine.outside + "/sibling.json", R"({"filesystem": {"read": ["$PACK_DIR/data"]}})");
  CHECK(origin_of_grant(machine.load(R"({"extends": "sibling"})"), machine.outside + "/data") == "profile sibling");
}

TEST_CASE("a bad profile is refused with its file and line and a remedy") {
  const Machine machine;
  const std::vector<Strings> cases{
      {"{\n\"filesystem\": {\n\"raed\": []}}", "profile-unknown-key", "p.json:3:", "did you mean \"read\""},
      {R"({"allow_domain": []})", "inside \"network\""},
      {"{\"watch\": \"all\",\n\"watch\": \"none\"}", "p.json:2:", "already on line 1"},
      {R"({"sandbox_mode": "readonly"})", "did you mean \"read_only\""},
      {R"({"scratch": "true"})", "without quotes"},
      {R"({"filesystem": {"read": "/a"}})", "filesystem.read cannot be \"/a\"", "a list"},
      {R"({"filesystem": {"read": [""]}})", "empty string"},
      {R"({"filesystem": {"read": ["/a\u0000b"]}})", "NUL"},
      {R"({"filesystem": {"deny": [{"path": "/a", "when": "linxu"}]}})", "not a condition"},
      {R"({"network": {"open_port": [65536]}})", "from 0 to 65535"},
      {R"({"network": {"open_port_range": [[9, 3]]}})", "ends before"},
      {R"({"network": {"block": true, "allow_all": true}})", "contradicts"},
      {R"({"groups": {"exclude": ["deny_credential"]}})", "profile-unknown-group", "\"deny_credentials\""},
      {R"({"extends": "cluade"})", "profile-not-found", "did you mean \"claude\""},
      {R"({"extends": "./p.json"})", "profile-cycle"},
      {R"({"isolation": {"container": {"mounts": [{"target": "/a"}]}}})", "lacks \"source\""},
      {"{\n\"a\": 1\n\"b\": 2}", "p.json:3:", "missing comma"},
      {"{'watch': 'all'}", "double quotes"},
      {"{} {}", "not valid JSON"},
      {std::string("{} \0 {}", 7), "not valid JSON"},
      {"{,}", "not valid JSON"},
      {"", "one whole JSON object"},
      {"[]", "an object"},
      {std::string(100, '['), "nested more than 32"},
      {std::string(2 << 20, ' '), "profile-too-large"},
  };
  for (const Strings& test : cases) {
    for (std::size_t i = 1; i < test.size(); ++i) CHECK_HAS(refusal(machine, test[0]), test[i]);
  }
  CHECK(refusal(machine, "{}") == "accepted");
  machine.write(machine.home + "/.config/cordon/config.json", R"({"network": {}})");
  CHECK_HAS(refusal(machine, "{}"), "config-unknown-key");
}

TEST_CASE("extends is bounded and a diamond is not a cycle") {
  const Machine machine;
  machine.install("p0", "{}");
  for (int i = 1; i <= 12; ++i) {
    machine.install("p" + std::to_string(i), R"({"extends": ["p)" + std::to_string(i - 1) + R"(", "p0"]})");
  }
  CHECK(outcome([&] { machine.named("p10"); }) == "accepted");
  CHECK_HAS(outcome([&] { machine.named("p12"); }), "profile-too-deep");
  machine.install("p0", R"({"extends": "p2"})");
  CHECK_HAS(outcome([&] { machine.named("p2"); }), "profile-cycle");
}

TEST_CASE("a key that is not implemented is refused only if ignoring it would widen access") {
  const Machine machine;
  const Settings noticed = machine.load(R"({"session_hooks": {"before": {"script": "x"}}, "hooks": {},
    "security": {"signal_mode": "isolated"}, "network": {"allow_http2": true}})");
  REQUIRE(noticed.notices.size() == 1);
  CHECK(noticed.notices[0].ends_with(": session_hooks, network.allow_http2"));
  CHECK_HAS(refusal(machine, R"({"command_policies": {"commands": {"gh": {"intercept": [{"args": []}]}}}})"),
            "profile-unsupported-key");
  CHECK(refusal(machine, R"({"command_policies": {"commands": {"gh": {"intercept": []}}}})") == "accepted");
  const auto limited_to = [](const std::string& method) {
    return R"({"network": {"allow_domain": [{"domain": "a.test", "endpoints": [{"path": "/x/**", "method": ")" +
           method + R"("}]}]}})";
  };
  CHECK(machine.load(limited_to("get")).network.allow_domains.at(0).value == "GET https://a.test/x/**");
  CHECK(refusal(machine, limited_to("")) != "accepted");
  CHECK_HAS(refusal(machine, limited_to("GET ")), "not an HTTP method");
  CHECK(machine.load(limited_to("*")).network.allow_domains.at(0).value == "* https://a.test/x/**");
}

TEST_CASE("older spellings and conditions and platform overrides are understood") {
  const Machine machine;
  const Settings settings = machine.load(R"({
    "security": {"groups": ["linux_sysfs_read", "deny_macos_private", "homebrew"], "allowed_commands": ["rm"]},
    "policy": {"add_deny_access": ["/old"]}, "undo": {"exclude_patterns": ["target"]},
    "secrets": {"env://A": "B", "mac": {"env_var": "C", "when": "macos"}},
    "network": {"proxy_allow": ["a.test"], "allow_domain": ["b.test"], "port_allow": [80]},
    "filesystem": {"read": [{"path": "/mac", "when": "macos"}, {"when": ["macos", "linux"], "path": "/both"}]},
    "platform_overrides": {"linux": {"policy": {"add_allow_read": ["/linux"]}}, "macos": {"watch": "none"}}})");
  for (const char* path : {"/sys", "/both", "/linux"}) CHECK(origin_of_grant(settings, path) != "");
  CHECK(origin_of_grant(settings, "/mac").empty());
  CHECK_FALSE(settings.watch);
  CHECK(restricts(settings.filesystem.hide, "/old"));
  CHECK(settings.broker.allowed_commands == Strings{"rm"});
  CHECK(settings.rollback.exclude_patterns == Strings{"target"});
  CHECK(settings.environment.secrets == std::map<std::string, std::string>{{"B", "env://A"}});
  CHECK(settings.network.allow_domains.size() == 2);
  CHECK(settings.network.open_ports.at(0).last == 80);
}

TEST_CASE("conditions read the distribution and its version") {
  const auto release = [] { return "ID=ubuntu\nID_LIKE=\"debian\"\nVERSION_ID=\"24.04\"\n"; };
  for (const char* yes :
       {"linux", "!macos", "linux:ubuntu", "linux:debian-like", "linux:ubuntu:>=22.10", "!linux:nixos"})
    CHECK(platform_matches(yes, release) == true);
  for (const char* no : {"macos:>=15", "!linux", "linux:debian", "linux:ubuntu:<24.04", "linux:ubuntu:24.04:core"})
    CHECK(platform_matches(no, release) == false);
  for (const char* bad : {"", "!", "bsd", "linux:ubuntu:=>2", "linux:ubuntu:new"})
    CHECK_FALSE(platform_matches(bad, release).has_value());
}

TEST_CASE("command policies reach the settings in each of their forms") {
  const Machine machine;
  machine.install("base", R"({"command_policies": {"commands": {"ssh": {"from": {"git": {"fs_read": ["/a"]}}}}}})");
  const Settings settings = machine.load(R"({"extends": "base", "command_policies": {
    "approval_backends": {"hook": {"type": "webhook", "url": "http://127.0.0.1:1"}},
    "credentials": {"api": {"type": "proxy", "upstream": "https://api.test", "env_var": "T"}},
    "commands": {"ssh": {"from": {"session": "deny", "git": {
      "sandbox": {"fs_read": ["/b"], "network": {"allow_all": true, "tcp_connect_ports": [22]},
        "use_credentials": ["api"], "stdio": {"stdout": {"max_bytes": 5}}, "resources": {"max_output_bytes": 9},
        "credentials": [{"name": "api", "endpoint_policy": {"allow": [{"method": "get", "path": "/x"}]}}]},
      "invocation_policy": {"approve": [{"argv": {"prefix": ["-o", "-o"]}, "env": {"A": {"equals": "1"}},
                                         "backend": "hook"}]}}}}}}})");
  const ToolSettings& ssh = settings.broker.tools.at("ssh");
  CHECK(ssh.from.at("session").denied);
  const ToolEdgeSettings& edge = ssh.from.at("git");
  CHECK(edge.sandbox.fs_read == Strings{"/a", "/b"});
  CHECK(edge.sandbox.network.block == false);
  CHECK(edge.sandbox.network.connect_ports.at(0).first == 22);
  CHECK(edge.sandbox.limits.stdout_max_bytes == 5U);
  CHECK(edge.sandbox.limits.stderr_max_bytes == 9U);
  REQUIRE(edge.sandbox.credentials.size() == 1);
  CHECK(edge.sandbox.credentials[0].endpoints.rules.at(0).method == "GET");
  CHECK(edge.invocations.fallback == Decision::deny);
  CHECK(edge.invocations.rules.at(0).argv_prefix == Strings{"-o", "-o"});
  CHECK(edge.invocations.rules.at(0).env_one_of.at("A") == Strings{"1"});
  CHECK(settings.approvals.backends.at(edge.invocations.rules.at(0).approval.backend).type ==
        ApprovalBackend::Type::webhook);
  CHECK(settings.broker.credentials.at("api").route.env_var == "T");
}

TEST_CASE("a file loads the same however it was saved") {
  const Machine machine;
  const Strings tokens{"{", "\"filesystem\"", ":", "{", "\"read\"", ":", "[", R"("/a//b /*c*/ \",]")", "]", "}", "}"};
  const Strings fillers{"", " ", "\r\n", "\t", "// \" ,]\n", "/* // \n \" */", "\xC2\xA0"};
  std::mt19937 random(7);
  for (int round = 0; round < 60; ++round) {
    std::string text;
    for (const std::string& token : tokens) {
      if ((token == "]" || token == "}") && random() % 2 == 0) text += ',';
      text += fillers[random() % (fillers.size() - (round % 3 == 2 ? 1 : 0))] + token;
    }
    std::string saved = round % 3 == 1 ? "\xEF\xBB\xBF" + text : text;
    if (round % 3 == 2) {
      saved = "\xFF\xFE";
      for (const char c : text) saved += {c, '\0'};
    }
    INFO(text);
    CHECK(origin_of_grant(machine.load(saved), "/a//b /*c*/ \",]") != "");
    saved[random() % saved.size()] = static_cast<char>(random());
    const std::string damaged = refusal(machine, saved);
    CHECK((damaged == "accepted" || contains(damaged, "p.json:")));
  }
}

TEST_CASE("variables expand and an unset one voids the text") {
  const HostEnv host{.variables = {{"A", "$HOME"}, {"EMPTY", ""}}, .home = "/h", .uid = 7};
  const auto expand = [&](const std::string& text) { return expand_variables(text, host, "/w", "/t"); };
  CHECK(expand("~/x") == "/h/x");
  CHECK(expand("~x/~") == "~x/~");
  CHECK(expand("$WORKDIR:${TMPDIR}x:$UID") == "/w:/tx:7");
  CHECK(expand("$XDG_CACHE_HOME $NONO_PACKAGES") == "/h/.cache /h/.config/nono/packages");
  CHECK(expand("$A") == "$HOME");
  CHECK(expand("$$HOME $ $1 ${A $") == "$HOME $ $1 ${A $");
  CHECK_FALSE(expand("$MISSING/x"));
  CHECK_FALSE(expand("$EMPTY/"));
}

TEST_CASE("a worktree raises the tier and contradictions are refused") {
  const auto tier = [](const char* mode, const char* name, bool worktree) {
    Settings settings;
    if (*mode != '\0') settings.mode = Sourced{mode, Origin::flag("--mode")};
    if (*name != '\0') settings.tier = Sourced{name, Origin::flag("--tier")};
    if (worktree) settings.worktree = Origin::flag("--worktree");
    return resolve_tier(settings);
  };
  CHECK(tier("", "", false) == Tier::sandbox);
  CHECK(tier("", "", true) == Tier::sandbox);
  CHECK(tier("read_only", "container", true) == Tier::container);
  CHECK(tier("danger_full_access", "", false) == Tier::direct);
  CHECK(tier("danger_full_access", "", true) == Tier::worktree);
  CHECK(tier("", "direct", true) == Tier::worktree);
  CHECK_HAS(outcome([&] { tier("danger_full_access", "container", false); }), "isolation-conflict");
  CHECK_HAS(outcome([&] { tier("read_only", "worktree", false); }), "isolation-conflict");
  CHECK_HAS(outcome([&] { tier("", "vm", false); }), "unknown-tier");
}

}  // namespace cordon::test
