#include "policy/rules/held_rules.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/agent_settings.h"

namespace cordon {
namespace {

constexpr auto kSettingsFiles = std::to_array<SettingsFile>({
    {"/.claude/settings.json", "claude", object_to_agent_settings},
    {"/.gemini/settings.json", "gemini", object_to_agent_settings},
    {"/.qwen/settings.json", "qwen", object_to_agent_settings},
    {"/.copilot/settings.json", "copilot", object_to_agent_settings},
    {"/.pi/agent/settings.json", "pi", object_to_agent_settings},
    {"/opencode/opencode.json", "opencode", object_to_agent_settings},
});

constexpr std::array kHookInstallers{"git-lfs", "husky", "pre-commit", "pre_commit", "lefthook"};
constexpr std::array kInterpreters{"node*", "bun", "python*", "pypy*"};

}  // namespace

const SettingsFile* find_settings_file(std::string_view path) {
  const auto* row = std::ranges::find_if(kSettingsFiles, [&](auto& file) { return path.ends_with(file.ending); });
  return row == kSettingsFiles.end() ? nullptr : row;
}

bool runs_program(const Strings& argv, std::string_view program) {
  if (argv.empty()) return false;
  const auto is_it = [&](std::string_view name) {
    if (name.starts_with('.')) name.remove_prefix(1);
    return name.starts_with(program) &&
           (name.size() == program.size() || contains("-.@", name.substr(program.size(), 1)));
  };
  if (!matches_any(kInterpreters, base_name(argv[0]))) return is_it(base_name(argv[0]));
  const auto is_option = [](const std::string& word) {
    return word.starts_with('-') && !word.ends_with('c') && word != "-e";
  };
  const auto script = std::find_if_not(argv.begin() + 1, argv.end(), is_option);
  // A package's script is known by its directory: husky/bin.js.
  return script != argv.end() && std::ranges::any_of(split(*script, '/'), is_it);
}

bool installs_hooks(const Strings& argv) {
  return std::ranges::any_of(kHookInstallers, [&](const char* program) { return runs_program(argv, program); });
}

WorktreeCommand parse_worktree_command(const Strings& argv) {
  constexpr std::array kTakeValues{"-C", "-c", "--git-dir", "--work-tree", "-b", "-B", "--reason", "--expire"};
  Strings operands;
  for (std::size_t i = 0; i < argv.size() && operands.size() < 4; ++i) {
    if (!argv[i].starts_with('-')) operands.push_back(argv[i]);
    if (matches_any(kTakeValues, argv[i])) ++i;
  }
  operands.resize(4);
  if (base_name(operands[0]) != "git" || operands[1] != "worktree") return {};
  return {operands[2], operands[3]};
}

}  // namespace cordon
