#include "supervisor/agent_scripts.h"

#include <random>

#include "audit/read/activity.h"
#include "supervisor/traps/exec_log.h"
#include "tests/support/catch.h"

namespace cordon::test {
namespace {

std::string in_quotes(const std::string& command) {
  std::string word = "'";
  for (const char c : command) word += c == '\'' ? R"('"'"')" : std::string(1, c);
  return word + "'";
}

}  // namespace

TEST_CASE("any command comes out of an agent's boilerplate as it went in") {
  std::mt19937 random(15);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases each time
  const Strings pieces{"'", "\"", "\\", " ", "\n", "a", "$x", " && eval ", " -c ", " && pwd -P >| x-cwd", "\xff"};
  for (int round = 0; round < 500; ++round) {
    std::string command;
    for (auto length = random() % 12; length > 0; --length) command += pieces[random() % pieces.size()];
    const std::string claude = "source /h/s.sh && shopt -u extglob 2>/dev/null || true && eval " + in_quotes(command) +
                               " < /dev/null && pwd -P >| /tmp/claude-1-cwd";
    REQUIRE(read_agent_script("claude", claude).text == command);
    REQUIRE(read_agent_script("opencode", claude).text == claude);
  }
}

TEST_CASE("only a hook by itself is housekeeping") {
  const auto is_command = [](const char* script) {
    return read_agent_script("opencode", script).kind == AgentScript::Kind::command;
  };
  CHECK_FALSE(is_command("/usr/bin/cordon hook tool --reply PostToolUse"));
  CHECK(is_command("/usr/bin/cordon hook tool --reply x;make"));
  CHECK(is_command("__CODEX_SNAPSHOT_=1; make"));
}

TEST_CASE("a shell's script is found among its options") {
  CHECK(find_shell_script({"/bin/bash", "-c", "-l", "x"}) == 3);
  CHECK(find_shell_script({"bash", "--norc", "-o", "pipefail", "-lc", "x"}) == 5);
  CHECK_FALSE(find_shell_script({"bash", "--norc", "file", "-c", "x"}));
  CHECK_FALSE(find_shell_script({"cc", "-c", "x"}));
}

TEST_CASE("ignored directories are told by the usual patterns") {
  const Strings patterns{"node_modules", "/build/", "**/.venv", "out/**", "*.egg-info", "!keep.egg-info"};
  for (const char* directory : {"a/node_modules", "build", "a/b/.venv", "out", "x.egg-info"})
    CHECK(ignores_directory(patterns, directory));
  for (const char* directory : {"src", "src/build", "keep.egg-info"})
    CHECK_FALSE(ignores_directory(patterns, directory));
}

}  // namespace cordon::test
