#include "policy/build/agent_launch.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/phantom.h"

namespace cordon {
namespace {

// claude-code-acp, or @zed-industries/codex-acp@latest.
bool is_adapter(std::string_view word) {
  const std::string_view name = base_name(word);
  return name.substr(0, name.find('@')).ends_with("-acp");
}

bool starts_acp(const Settings& settings, const Strings& argv) {
  if (argv.empty()) return false;
  const std::string_view command = base_name(argv[0]);
  const auto package =
      std::find_if(argv.begin() + 1, argv.end(), [](const auto& word) { return !word.starts_with('-'); });
  const bool by_runner = (command == "npx" || command == "bunx") && package != argv.end();
  if (is_adapter(by_runner ? *package : command)) return true;
  if (!by_runner && settings.profile == "default") return false;
  const auto subcommand = (by_runner ? package : argv.begin()) + 1;
  return std::ranges::count(argv, "--acp") + std::ranges::count(argv, "--experimental-acp") > 0 ||
         (subcommand != argv.end() && *subcommand == "acp");
}

// For codex, a -c after a subcommand discards those before it. So the profile's are given again beside the last.
void repeat_codex_options(Strings& argv) {
  std::size_t leading = 1;
  while (leading + 1 < argv.size() && argv[leading] == "-c") leading += 2;
  std::size_t last = 0;
  for (std::size_t i = leading; i < argv.size() && argv[i] != "--"; ++i) {
    if (argv[i] == "-c" || argv[i] == "--config" || argv[i].starts_with("--config=")) last = i;
  }
  if (last == 0) return;
  Strings options;
  for (const char* name : {"features.daemon_auto_start=", "sandbox_mode="}) {
    const auto sets_it = [&](const std::string& word) { return contains(word, name); };
    // A second one is the user's own, which stands.
    if (std::ranges::count_if(argv, sets_it) != 1) continue;
    for (std::size_t i = 2; i < leading; i += 2) {
      if (argv[i].starts_with(name)) options.insert(options.end(), {"-c", argv[i]});
    }
  }
  argv.insert(argv.begin() + static_cast<std::ptrdiff_t>(last), options.begin(), options.end());
}

}  // namespace

Strings files_above(const std::string& workspace, const Strings& names) {
  Strings files;
  for (std::string directory = workspace; directory != "/" && !names.empty();) {
    directory = std::string(parent_path(directory));
    for (const std::string& name : names) {
      // A run in that directory could have left a link to any file. One to another of the names is harmless.
      const std::string path = join_path(directory, name);
      if (!exists(path)) continue;
      const std::string real = canonical_path(path);
      const auto is_named = [&](const std::string& other) { return real == join_path(directory, other); };
      if (std::ranges::any_of(names, is_named) && !is_directory(real)) files.push_back(real);
    }
  }
  return files;
}

bool speaks_acp(const Settings& settings, const Policy& policy) {
  if (!policy.confined() || !(settings.acp || starts_acp(settings, policy.argv))) return false;
  if (policy.tier == Tier::sandbox && settings.supervised) return true;
  throw Error("acp-unfiltered",
              "over ACP the agent could have the editor act on the host, and only `cordon run` in the sandbox tier "
              "filters that",
              "use `cordon run --tier sandbox`");
}

void replace_inner_sandbox(Policy& policy) {
  Strings& argv = policy.argv;
  if (argv.empty() || base_name(argv[0]) != "codex") return;
  repeat_codex_options(argv);
  for (std::size_t i = 1; i < argv.size() && argv[i] != "--"; ++i) {
    const bool joined = argv[i].starts_with("--sandbox=");
    if (!joined && argv[i - 1] != "-s" && argv[i - 1] != "--sandbox") continue;
    const std::size_t start = joined ? argv[i].find('=') + 1 : 0;
    const std::string mode = argv[i].substr(start);
    if (mode != "workspace-write" && mode != "read-only") continue;
    if (mode == "read-only" && decide_file(policy.files, policy.workspace, Access::write).allowed()) {
      throw Error("inner-sandbox", "codex's read-only sandbox cannot start inside cordon",
                  "let cordon keep the project as it is: `cordon run --protect . -- codex ...`");
    }
    argv[i].replace(start, std::string::npos, "danger-full-access");
    policy.notices.push_back("cordon takes the place of codex's " + mode + " sandbox, which cannot start inside it");
  }
}

void announce_key_question(Policy& policy, const HostEnv& host) {
  constexpr std::size_t kRememberedLength = 20;
  constexpr std::size_t kLargestState = std::size_t{64} << 20;
  const Strings& argv = policy.argv;
  const auto holds_key = [](const CredentialRoute& route) {
    return std::ranges::count(route.phantom_variables, "ANTHROPIC_API_KEY") > 0;
  };
  if (argv.empty() || base_name(argv[0]) != "claude" || host.get("ANTHROPIC_API_KEY").empty()) return;
  if (std::ranges::count(argv, "-p") + std::ranges::count(argv, "--print") > 0) return;
  if (std::ranges::none_of(policy.network.routes, holds_key)) return;
  const std::string phantom = new_phantom_key("");
  const std::string ending = phantom.substr(phantom.size() - kRememberedLength);
  const std::string moved = host.get("CLAUDE_CONFIG_DIR");
  const auto state = try_read_file(join_path(moved.empty() ? host.home : moved, ".claude.json"), kLargestState);
  if (!contains(state.value_or(""), ending))
    policy.notices.push_back("Claude Code may ask about a key ..." + ending + ": it stands in for yours, so say Yes");
}

}  // namespace cordon
