#include "policy/rules/host_runs.h"

#include <algorithm>
#include <array>

#include "base/path.h"

namespace cordon {
namespace {

// Each is matched against the end of a path. One that ends in a slash stands for all that lies beneath it.
// clang-format off
constexpr auto kHostRuns = std::to_array<std::string_view>({
    "/.git/config", "/.git/hooks/",
    // Agents.
    "/.mcp.json", "/.claude.json", "/.claude/settings.json", "/.claude/settings.local.json", "/.claude/hooks/",
    "/.claude/statusline.sh", "/.claude/statusline-command.sh", "/.claude/agents/", "/.claude/skills/",
    "/.claude/commands/", "/.claude/rules/", "/.claude/output-styles/", "/.claude/CLAUDE.md", "/.codex/config.toml",
    "/.codex/hooks.json", "/.codex/AGENTS.md", "/.codex/rules/", "/.codex/prompts/", "/.agents/skills/",
    "/.cursor/mcp.json", "/.cursor/hooks.json", "/.gemini/settings.json", "/.gemini/commands/", "/.gemini/extensions/",
    "/.qwen/settings.json", "/.copilot/settings.json", "/.copilot/mcp-config.json", "/.pi/settings.json",
    "/.pi/extensions/", "/.pi/agent/settings.json", "/.pi/agent/extensions/",
    "/opencode.json", "/opencode.jsonc", "/.opencode/tool/", "/.opencode/tools/", "/.opencode/plugin/",
    "/.opencode/plugins/", "/.opencode/agent/", "/.opencode/agents/", "/.opencode/command/", "/.opencode/commands/",
    // git, and hooks in the work tree.
    "/.gitconfig", "/.lfsconfig", "/.husky/", "/.githooks/", "/.pre-commit-config.yaml", "/lefthook.yml",
    "/.lefthook.yml", "/lefthook-local.yml",
    // Shells and editors.
    "/.envrc", "/mise.toml", "/.mise.toml", "/.vscode/tasks.json", "/.vscode/settings.json", "/.vscode/launch.json",
    "/.vscode/mcp.json", "/.zed/settings.json", "/.zed/tasks.json", "/.devcontainer/devcontainer.json", "/.nvim.lua",
    "/.exrc", "/.dir-locals.el",
    // Package managers.
    "/.npmrc", "/.yarnrc", "/.yarnrc.yml", "/.pnpmfile.cjs", "/bunfig.toml", "/.cargo/config", "/.cargo/config.toml",
    "/pip.conf", "/uv.toml", "/.mvn/extensions.xml", "/.mvn/jvm.config", "/.bundle/config"});
// clang-format on

// What is installed or generated there is loaded by nobody who merely opens the project.
constexpr std::array kPassedOver{"/node_modules/", "/site-packages/", "/.husky/_/"};

}  // namespace

std::optional<std::size_t> host_run_kind(std::string_view path) {
  const bool in_dotted_directory = contains(parent_path(path), "/.");
  const std::string_view name = base_name(path);
  const auto* row = std::ranges::find_if(kHostRuns, [&](std::string_view ending) {
    if (ending.ends_with('/') ? in_dotted_directory && contains(path, ending) : path.ends_with(ending)) return true;
    // A symlink may take the place of any directory on the way.
    if (!name.starts_with('.') && !in_dotted_directory) return false;
    for (std::size_t end = ending.find('/', 1); end != std::string_view::npos; end = ending.find('/', end + 1)) {
      if (path.ends_with(ending.substr(0, end))) return name != ".git";
    }
    return false;
  });
  if (row == kHostRuns.end() || (*row == "/.git/hooks/" && name.ends_with(".sample"))) return std::nullopt;
  if (std::ranges::any_of(kPassedOver, [&](auto part) { return contains(path, part); })) return std::nullopt;
  return row - kHostRuns.begin();
}

}  // namespace cordon
