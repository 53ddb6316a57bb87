#include "policy/profile/moved_state.h"

#include <array>
#include <memory>
#include <utility>

#include "base/file.h"
#include "base/path.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

struct Move {
  const char* variable;
  std::string_view usual;
  const char* beneath = "";  // the directory's place under the variable's value

  // False if `path` is not in the directory.
  bool apply(std::string& path) const {
    if (!is_within(path, usual)) return false;
    path.replace(0, usual.size(), std::string("${") + variable + "}" + beneath);
    return true;
  }

  // The usual place keeps its rules, since a run without the variable uses it.
  void copy(std::vector<RestrictionSetting>& rules) const {
    for (RestrictionSetting rule : std::vector(rules)) {
      if (apply(rule.pattern)) rules.push_back(std::move(rule));
    }
  }
};

constexpr auto kMoves = std::to_array<Move>({
    {"CLAUDE_CONFIG_DIR", "~/.claude"},
    {"CODEX_HOME", "~/.codex"},
    {"COPILOT_HOME", "~/.copilot"},
    {"GEMINI_CLI_HOME", "~/.gemini", "/.gemini"},
    {"PI_CODING_AGENT_DIR", "~/.pi/agent"},
    {"QWEN_HOME", "~/.qwen"},
});

}  // namespace

void follow_moved_state(const HostEnv& host, Settings& settings) {
  FilesystemSettings& files = settings.filesystem;
  for (const Move& move : kMoves) {
    const std::string value = host.get(move.variable);
    if (value.empty()) continue;
    for (auto* rules : {&files.hide, &files.protect, &files.bypass}) move.copy(*rules);
    if (settings.network.logins) {
      LoginSettings logins = *settings.network.logins;
      for (std::string& path : logins.files) move.apply(path);
      for (auto& [name, provider] : logins.providers) move.apply(provider.store);
      settings.network.logins = std::make_shared<const LoginSettings>(std::move(logins));
    }
    // That would be all of the user's files, which only a flag may grant.
    if (is_within(host.home, canonical_path(join_path(host.cwd, value + move.beneath)))) continue;
    for (GrantSetting& grant : files.grants) move.apply(grant.path);
    for (Strings* paths : {&files.create_directories, &files.quiet, &settings.rollback.state_paths}) {
      for (std::string& path : *paths) move.apply(path);
    }
  }
}

}  // namespace cordon
