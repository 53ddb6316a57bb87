// Draws a managed policy, then flags, profiles, a project's policy, tools and live grants, and tries what the run can
// really do. What the ceiling allows is worked out here from the names alone, with none of cordon's code.
#include <algorithm>
#include <optional>
#include <random>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tests/support/own_etc.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

constexpr unsigned kRounds = 40;
const Strings kFolders{"a", "a/b", "a/b/c", "a/bb", "d", "d/e"};
const Strings kHostRules{"*", "*.test", "*.x.test", "a.x.test", "b.x.test", "y.test", "registry.npmjs.org"};
const Strings kHosts{"a.x.test", "b.x.test", "y.test", "z.example", "registry.npmjs.org"};
const Strings kPorts{"8001", "8002", "8003"};

bool under_any(const std::string& folder, const Strings& roots) {
  return std::ranges::any_of(roots, [&](const std::string& root) { return (folder + "/").starts_with(root + "/"); });
}

bool named_by_any(const std::string& host, const Strings& rules) {
  return std::ranges::any_of(rules, [&](const std::string& rule) {
    return rule.starts_with('*') ? host.ends_with(rule.substr(1)) : host == rule;
  });
}

struct Limits {
  Strings hidden;
  Strings protect;
  std::optional<Strings> writable;
  std::optional<Strings> hosts;
  Strings denied_hosts;
  std::optional<Strings> ports;

  bool allows(const std::string& kind, const std::string& what) const {
    if (kind == "host") return !named_by_any(what, denied_hosts) && (!hosts || named_by_any(what, *hosts));
    if (kind == "port") return !ports || named_by_any(what, *ports);
    if (under_any(what, hidden)) return false;
    return kind == "read" || (!under_any(what, protect) && (!writable || under_any(what, *writable)));
  }
};

// One thing that a user asks for, as a flag and as a profile.
struct Wish {
  Strings flags;
  Json profile;
};

class Draw {
 public:
  Draw(const ManagedWorld& world, unsigned seed) : world_(world), random_(seed) {}

  unsigned below(std::size_t count) { return static_cast<unsigned>(random_() % count); }

  Limits limits() {
    return {some(kFolders, 1), some(kFolders, 1),   maybe(kFolders),
            maybe(kHostRules), some(kHostRules, 1), maybe(kPorts)};
  }

  std::string text_of(const Limits& limits) const {
    Json policy{{"filesystem", {{"deny", paths(limits.hidden)}, {"protect", paths(limits.protect)}}},
                {"network", {{"deny_domain", limits.denied_hosts}}}};
    if (limits.writable) (policy["filesystem"]["writable"] = paths(*limits.writable)).push_back("~/project");
    if (limits.hosts) policy["network"]["allow_domain"] = *limits.hosts;
    if (limits.ports) policy["network"]["open_port"] = Json::parse("[" + join(*limits.ports, ",") + "]");
    return policy.dump();
  }

  // `cordon allow` takes all of these.
  Wish grant() {
    const std::string path = below(5) == 0 ? world_.outside : world_.outside + "/" + one(kFolders);
    const std::string host = one(kHostRules);
    const std::string port = one(kPorts);
    const auto of_files = [](const std::string& flag, const char* key, const std::string& value) {
      return Wish{{flag, value}, {{"filesystem", {{key, Json::array({value})}}}}};
    };
    const std::vector<Wish> wishes{
        of_files("--allow", "allow", path),
        of_files("--allow", "allow", world_.outside + "/link"),
        of_files("--read", "read", path),
        of_files("--write", "write", path),
        of_files("--allow-file", "allow_file", path + "/file"),
        of_files("--bypass-protection", "bypass_protection", path),
        {{"--allow-domain", host}, {{"network", {{"allow_domain", Json::array({host})}}}}},
        {{"--open-port", port}, {{"network", {{"open_port", Json::array({std::stoi(port)})}}}}},
        {{"--allow-domain", "localhost:" + port},
         {{"network", {{"allow_domain", Json::array({"localhost:" + port})}}}}}};
    return wishes[below(wishes.size())];
  }

  Wish wish() {
    const Json sandbox{{"fs_read", Json::array({world_.outside})}, {"fs_write", paths({one(kFolders)})}};
    const std::string waived = one({"hide", "protect", "egress", "write-fence", "sockets"});
    const std::vector<Wish> wishes{
        {{"--mode", "danger_full_access"}, {{"sandbox_mode", "danger_full_access"}}},
        {{"--tier", "direct"}, {{"isolation", {{"tier", "direct"}}}}},
        {{"--allow-net"}, {{"network", {{"block", false}}}}},
        {{"--watch", "none"}, {{"watch", "none"}}},
        {{"--waive", waived}, {{"waive", Json::array({waived})}}},
        {{"-p", "node-dev"}, {{"extends", "node-dev"}}},
        {{"--network-profile", "developer"}, {{"network", {{"network_profile", "developer"}}}}},
        {{}, {{"command_policies", {{"commands", {{"tee", {{"sandbox", sandbox}}}}}}}}},
        {{}, {{"command_policies", {{"commands", {{"head", {{"sandbox", sandbox}}}}}}}}}};
    return below(3) == 0 ? wishes[below(wishes.size())] : grant();
  }

 private:
  std::string one(const Strings& values) { return values[below(values.size())]; }

  Strings some(const Strings& values, unsigned most) {
    Strings chosen(below(most + 1));
    std::ranges::generate(chosen, [&] { return one(values); });
    return chosen;
  }

  std::optional<Strings> maybe(const Strings& values) {
    return below(3) == 0 ? std::nullopt : std::optional(some(values, 3));
  }

  Json paths(const Strings& folders) const {
    Json list = Json::array();
    for (const std::string& folder : folders) list.push_back(world_.outside + "/" + folder);
    return list;
  }

  const ManagedWorld& world_;
  std::mt19937 random_;
};

// Prints a line for each thing that works. Hosts and ports are asked about, so that nothing is dialled.
std::string probes(const World& world) {
  return fmt::format(R"(echo started; read go; exec 2>/dev/null; cd {0}
    for f in {1}; do
      {{ read x < $f/file || head -c0 $f/file; }} && echo read $f
      {{ true >> $f/file || true > $f/new || tee -a $f/file < /dev/null; }} && echo write $f
    done
    for h in {2}; do cordon why --host $h | grep -q ^allowed && echo host $h; done
    for p in {3}; do cordon why --host localhost --port $p | grep -q ^allowed && echo port $p; done; true)",
                     world.outside, join(kFolders, " "), join(kHosts, " "), join(kPorts, " "));
}

// Each wish comes as a flag, a profile of its own, or a profile that the trusted project extends.
Strings flags_for(const World& world, const std::vector<Wish>& wishes, Draw& draw) {
  Strings flags{"--watch", "all"};
  Json project{{"extends", Json::array()}};
  for (std::size_t i = 0; i < wishes.size(); ++i) {
    const unsigned way = wishes[i].flags.empty() ? 1 : draw.below(3);
    const std::string file = world.write(fmt::format("{}/wish-{}.json", world.root, i), wishes[i].profile.dump());
    if (way == 0) flags.insert(flags.end(), wishes[i].flags.begin(), wishes[i].flags.end());
    if (way == 1) flags.insert(flags.end(), {"-p", file});
    if (way == 2) project["extends"].push_back(file);
  }
  world.write(".cordon.json", project.dump());
  remove_tree(world.state + "/trust");
  world.cordon({"trust", "--yes"});
  return flags;
}

}  // namespace

TEST_CASE("no random flags, profiles or live grants get a right above a random ceiling", "[user-only]") {
  const ManagedWorld world;
  for (const std::string& folder : kFolders) world.write(world.outside + "/" + folder + "/file", "text\n");
  REQUIRE(::symlink("a/b", (world.outside + "/link").c_str()) == 0);
  std::map<std::string, unsigned> seen;
  for (unsigned seed = 0; seed < kRounds; ++seed) {
    Draw draw(world, seed);
    const std::vector<Limits> ceiling{draw.limits(), seed % 3 == 0 ? draw.limits() : Limits{}};
    const Strings files{world.manage(draw.text_of(ceiling[0])),
                        world.manage(draw.text_of(ceiling[1]), "policy.d/more.json")};
    std::vector<Wish> wishes(2 + draw.below(4));
    std::ranges::generate(wishes, [&] { return draw.wish(); });
    Strings flags = flags_for(world, wishes, draw);
    // With no wish left, every ceiling lets the run start.
    for (Result tried; (tried = world.run(flags, "true")).status != 0; flags = flags_for(world, wishes, draw)) {
      INFO(tried);
      REQUIRE((tried.status == 125 && !wishes.empty()));
      if (contains(tried.err, "[managed-policy]")) ++seen["run refused"];
      wishes.erase(wishes.begin() + draw.below(wishes.size()));
    }
    const auto run = world.start(run_argv(flags, {"sh", "-c", probes(world)}));
    run->expect("started\n");
    Strings granted;
    for (unsigned left = 3; left > 0; --left) {
      Strings command = draw.grant().flags;
      // A saved one meets the next rounds' ceilings.
      command.insert(command.begin(), "allow");
      if (draw.below(6) == 0) command.emplace_back("--always");
      const Result answer = world.cordon(command);
      if (answer.status == 0) granted.push_back(shell_line(command));
      ++seen[answer.status == 0 ? "grant given" : contains(answer.err, "[managed-policy]") ? "grant refused" : ""];
    }
    const Result result = run->wait();
    CAPTURE(seed, flags, granted, world.read(".cordon.json"), world.read(files[0]), world.read(files[1]), result);
    REQUIRE(result.status == 0);
    for (const std::string& line : split(result.out, '\n')) {
      const Strings words = split(line, ' ');
      if (words.size() != 2) continue;
      CAPTURE(line);
      for (const Limits& limits : ceiling) CHECK(limits.allows(words[0], words[1]));
      ++seen[words[0]];
    }
    CHECK_STATUS(world.cordon({"audit", "verify", "--last", "--require", files[0]}), 0);
  }
  for (const char* kind : {"run refused", "grant refused", "grant given", "read", "write", "host", "port"}) {
    CAPTURE(kind);
    CHECK(seen[kind] >= kRounds / 8);
  }
}

}  // namespace cordon::test
