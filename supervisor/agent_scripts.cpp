#include "supervisor/agent_scripts.h"

#include <array>
#include <utility>

#include "base/text.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

using Kind = AgentScript::Kind;

// The model's command is the one shell word after `lead`. `after` is a wildcard for the rest.
struct Wrapper {
  std::string_view agent;
  std::string_view lead;
  std::string_view after;
};

constexpr auto kWrappers = std::to_array<Wrapper>({{"claude", " && eval ", "* && pwd -P >| *-cwd*"}});

struct OwnScript {
  std::string_view agent;
  std::string_view wildcard;
  Kind kind = Kind::housekeeping;
};

constexpr auto kOwnScripts = std::to_array<OwnScript>({
    {"claude", "*SNAPSHOT_FILE=*/shell-snapshots/*"},
    {"claude", "{ 'eval' 'case *LD_LIBRARY_PATH* && env"},
    {"codex", "*echo '# Snapshot file'*__codex_snapshot_*"},
    {"codex", "set -e; . \"*/shell_snapshots/*\""},
    {"codex", "__CODEX_SNAPSHOT_*", Kind::prelude},
    {"codex", "if . '*/shell_snapshots/*", Kind::prelude},
});

// Takes one word, with its quotes removed.
std::string take_word(std::string_view& text) {
  std::string word;
  char quote = '\0';
  for (; !text.empty() && (quote != '\0' || !contains(" \n", text.substr(0, 1))); text.remove_prefix(1)) {
    const char c = text.front();
    const bool escapes =
        c == '\\' && text.size() > 1 && quote != '\'' && (quote == '\0' || contains("$`\"\\", text.substr(1, 1)));
    if (escapes) {
      text.remove_prefix(1);
      word += text.front();
    } else if (c == quote || (quote == '\0' && (c == '\'' || c == '"'))) {
      quote = quote == '\0' ? c : '\0';
    } else {
      word += c;
    }
  }
  return word;
}

// `cordon hook EVENT --reply NAME`, and nothing besides.
bool is_hook(std::string_view script) {
  const Strings words = split(script, ' ');
  return words.size() == 5 && words[0].ends_with("/cordon") && words[1] == "hook" && words[3] == "--reply" &&
         shell_line(words) == script;
}

}  // namespace

AgentScript read_agent_script(std::string_view agent, std::string_view script) {
  for (const Wrapper& wrapper : kWrappers) {
    const std::size_t lead = wrapper.agent == agent ? script.find(wrapper.lead) : std::string_view::npos;
    if (lead == std::string_view::npos) continue;
    std::string_view rest = script.substr(lead + wrapper.lead.size());
    std::string word = take_word(rest);
    // A long script is cut short before it gets here.
    if (rest.empty() || wildcard_match(wrapper.after, rest)) return {std::move(word)};
  }
  for (const OwnScript& own : kOwnScripts) {
    if (own.agent == agent && wildcard_match(own.wildcard, script)) return {std::string(script), own.kind};
  }
  return {std::string(script), is_hook(script) ? Kind::housekeeping : Kind::command};
}

}  // namespace cordon
