// Each kind of refusal, with what the footer, `why` and the hook suggest for it. Every suggestion is applied as
// printed.
#include <set>

#include <nlohmann/json.hpp>

#include "tests/support/live_shell.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

struct Case {
  const char* name;
  const char* setup;   // on the host
  const char* action;  // fails in the sandbox
  const char* why;     // the question that matches it, if there is one
  Strings flags;
  bool needs_restart = false;
};

const std::vector<Case> kCases{
    {"read", "echo a > ~/data/f", "cat ~/data/f", "--path ~/data/f"},
    {"an odd name", "echo a > ~/data/\"it's \\$x\"", "cat ~/data/\"it's \\$x\"", "--path ~/data/\"it's \\$x\""},
    {"list", "", "ls ~/data", "--path ~/data"},
    {"another repository", "git init -q ~/data", "cat ~/data/.git/HEAD", "--path ~/data/.git/HEAD"},
    {"write", "echo a > ~/data/f", "echo b >> ~/data/f", "--path ~/data/f --op write"},
    {"create", "", "echo b > ~/data/new", "--path ~/data/new --op write"},
    {"a file named .lock", "", "echo b > ~/data/.lock", "--path ~/data/.lock --op write"},
    {"a lock", "echo a > ~/data/f", "echo b > ~/data/f.lock", "--path ~/data/f.lock --op write"},
    {"a directory's lock", "mkdir ~/data/d", "echo b > ~/data/d.lock", "--path ~/data/d.lock --op write"},
    {"mkdir", "", "mkdir -p ~/data/d", ""},
    {"mkdir in HOME", "", "mkdir -p ~/.tool && echo a > ~/.tool/f", "--path ~/.tool/f --op write"},
    {"remove", "echo a > ~/data/f", "rm -f ~/data/f", ""},
    {"chmod", "echo a > ~/data/f", "chmod 600 ~/data/f", ""},
    {"a default protection", "", "echo {} > .mcp.json", "--path .mcp.json --op write"},
    {"a protected directory",
     "mkdir -p ~/.claude/hooks",
     "echo a > ~/.claude/hooks/h",
     "--path ~/.claude/hooks/h --op write",
     {"--allow", "../.claude"}},
    {"a host", "", "curl -fsS https://other.test/", "--host other.test", {"--allow-domain", "api.test"}},
    {"a port of a host", "", "curl -fsS http://other.test:81/", "--host other.test:81", {"--allow-domain", "api.test"}},
    {"a path of a host",
     "",
     "curl -fsS https://api.test/",
     "--host https://api.test/",
     {"--allow-domain", "https://api.test/a/**"}},
    {"an address", "", "curl -fsS http://192.0.2.11:81/", "--host 192.0.2.11:81"},
    {"a host port", "", "curl -fsS http://127.0.0.1:4000/", "--host 127.0.0.1:4000"},
    {"a host socket", "",
     "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' ~/socket", "--path ~/socket"},
    {"execute", "cp /bin/true ~/data/tool", "~/data/tool", "--path ~/data/tool", {}, true},
    {"read_only", "", "echo a > new", "--path new --op write", {"--mode", "read_only"}, true},
    {"read_only, outside", "", "echo a > ~/data/new", "--path ~/data/new --op write", {"--mode", "read_only"}, true},
    {"a blocked command", "", "id", "--command id", {"--profile", "no-id"}, true},
};

constexpr const char* kServers = R"(
import http.server, os, socket
local = socket.socket(socket.AF_UNIX); local.bind(os.path.expanduser("~/socket")); local.listen()
server = http.server.HTTPServer(("127.0.0.1", 4000), http.server.SimpleHTTPRequestHandler)
print("ready", flush=True)
server.serve_forever()
)";

// Flags, after "create it, then" if a directory has to be made first.
void check_flags(const World& world, const Case& each, const Strings& flags, std::string remedy) {
  CAPTURE(remedy);
  if (const std::string first = "create it, then "; remedy.starts_with(first)) {
    remedy.erase(0, first.size());
    CHECK_STATUS(world.bare("mkdir -p " + remedy.substr(remedy.rfind(' '))), 0);
  }
  CHECK_STATUS(world.bare("cordon run " + shell_line(flags) + " " + remedy + " -- sh -c " + shell_word(each.action)),
               0);
}

}  // namespace

TEST_CASE("every remedy that the footer, why and the hook suggest works", "[user-only]") {
  NetworkLab lab;
  const auto servers = lab.start({"python3", "-c", kServers});
  servers->expect("ready");
  lab.write(lab.home + "/.config/cordon/profiles/no-id.json", R"({"commands": {"deny": ["id"]}})");
  for (const Case& each : kCases) {
    INFO(each.name);
    const auto reset = [&] {
      CHECK_STATUS(lab.bare("rm -rf ~/data ~/.tool .claude .mcp.json new; mkdir ~/data; " + std::string(each.setup)),
                   0);
    };
    Strings flags = each.flags;
    flags.insert(flags.end(), {"--watch", "all"});

    reset();
    LiveShell shell(lab, flags);
    CHECK(shell(each.action).status != 0);
    const std::string told = shell("cordon hook tool").out;
    INFO(told);
    const Strings commands = suggested_commands(told);
    Strings remedies = pieces_between(told, "restart cordon with `", "`");
    CHECK(commands.empty() == each.needs_restart);
    CHECK(remedies.empty() != each.needs_restart);
    for (const std::string& command : commands) CHECK_STATUS(lab.bare(command), 0);
    if (!commands.empty()) CHECK_STATUS(shell(each.action), 0);
    shell.end();

    reset();
    const Strings from_footer = pieces_between(lab.run(flags, each.action).err, "to allow: ", "\n");
    CHECK_FALSE(from_footer.empty());
    remedies.insert(remedies.end(), from_footer.begin(), from_footer.end());
    if (*each.why != '\0')
      remedies.push_back(
          nlohmann::json::parse(lab.bare("cordon why --json " + shell_line(flags) + " " + each.why).out)["fix"]);
    for (const std::string& remedy : std::set(remedies.begin(), remedies.end())) {
      reset();
      check_flags(lab, each, flags, remedy);
    }
  }
}

TEST_CASE("no flag is suggested that would be refused, or would not help", "[user-only]") {
  World world;
  const std::string protection = world.cordon({"why", "--path", ".mcp.json", "--op", "write"}).out;
  CHECK_HAS(protection, "protected: it must stay as it is");
  CHECK_HAS(protection, "to allow");
  CHECK_LACKS(world.cordon({"why", "--path", ".mcp.json", "--op", "write", "--protect", "*.json"}).out, "to allow");
  CHECK_LACKS(world.cordon({"why", "--path", world.outside + "/missing"}).out, "to allow");
}

}  // namespace cordon::test
