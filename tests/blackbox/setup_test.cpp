#include <unistd.h>

#include "tests/support/world.h"

namespace cordon::test {
namespace {

// Stands in for an agent: it says whether it is confined, and what it was given.
void install_agent(World& world, const std::string& name) {
  world.write(world.home + "/.local/bin/" + name,
              "#!/bin/sh\nprintf '%s' \"${CORDON_SANDBOX:-bare}\"; printf '<%s>' \"$@\"; exit 7\n", 0755);
  world.environment["PATH"] = world.home + "/.local/bin:" + world.environment["PATH"];
  world.environment["SHELL"] = "/bin/bash";
}

std::string startup_file(const World& world, const std::string& shell) {
  return world.home + (shell == "fish" ? "/.config/fish/config.fish" : "/." + shell + "rc");
}

Result typed(const World& world, const std::string& shell, const std::string& line) {
  const auto terminal = world.start_on_terminal({need_program(shell), "-i", "-c", line});
  return terminal->wait();
}

}  // namespace

TEST_CASE("an agent's name starts it in cordon, once, until that is undone", "[user-only]") {
  World world;
  install_agent(world, "claude");
  const Strings shells{"bash", "zsh", "fish"};
  for (const std::string& shell : shells) world.write(startup_file(world, shell), "alias mine='echo kept'");
  CHECK_STATUS(world.cordon({"setup", "--yes"}), 0);
  for (const std::string& shell : shells) {
    CAPTURE(shell);
    const Result result = typed(world, shell, "mine; claude 'a b' '' --help");
    CHECK_STATUS(result, 7);
    CHECK_HAS(result.out, "kept");
    CHECK_HAS(result.out, "profile claude");
    CHECK_HAS(result.out, "<a b><><--help>");
    CHECK_LACKS(result.out, "bare<");
    CHECK_HAS(typed(world, shell, "command claude x").out, "bare<x>");
    const Result update = typed(world, shell, "claude update");
    CHECK_HAS(update.out, "run: command claude update");
    CHECK_HAS(update.out, "profile claude");
    CHECK_LACKS(typed(world, shell, "source " + startup_file(world, shell)).out, "your own");

    world.write("functions", world.cordon({"setup", "--print", shell}).out);
    const Result inside = world.run({"-s", "-p", "claude"}, shell + " -c 'source ./functions; claude x'");
    CHECK_STATUS(inside, 7);
    CHECK_LACKS(inside.err, "profile claude");
  }
  CHECK_STATUS(world.cordon({"setup", "--undo", "--yes"}), 0);
  for (const std::string& shell : shells) CHECK_HAS(typed(world, shell, "claude x").out, "bare<x>");
}

TEST_CASE("a user's own alias is kept, and one that goes round cordon is pointed out", "[user-only]") {
  World world;
  for (const char* name : {"claude", "codex", "qwen"}) install_agent(world, name);
  const std::string direct = "alias codex=~/.local/bin/codex\n";
  for (const char* shell : {"bash", "zsh"})
    world.write(startup_file(world, shell), direct + "alias claude='claude -v'\nqwen() { echo own-qwen; }\n");
  world.write(startup_file(world, "fish"), direct + "function qwen; echo own-qwen; end\n");
  CHECK_STATUS(world.cordon({"setup", "--yes"}), 0);
  for (const std::string shell : {"bash", "zsh", "fish"}) {
    CAPTURE(shell);
    const std::string out = typed(world, shell, "qwen; claude x").out;
    CHECK_HAS(out, "own-qwen");
    CHECK_HAS(out, "codex is your own alias");
    CHECK_HAS(out, "qwen is your own alias");
    CHECK_LACKS(out, "claude is your own alias");
    CHECK_HAS(out, "profile claude");
    if (shell != "fish") CHECK_HAS(out, "<-v><x>");
  }
}

TEST_CASE("undoing gives back every byte of a start-up file", "[user-only]") {
  World world;
  install_agent(world, "claude");
  const std::string file = startup_file(world, "bash");
  for (const std::string text : {"", "\n", "a=1", "a=1\n\n", "a=1\r\nb=2\r\n", "\xEF\xBB\xBF# caf\xE9\r"}) {
    CAPTURE(text);
    world.write(file, text);
    CHECK_STATUS(world.cordon({"setup", "--yes"}), 0);
    const std::string once = world.read(file);
    CHECK((once.starts_with(text) && once != text));
    CHECK_HAS(world.cordon({"setup", "--yes"}).out, "unchanged");
    CHECK(world.read(file) == once);
    CHECK_STATUS(world.cordon({"setup", "--undo", "--yes"}), 0);
    CHECK(world.read(file) == text);
  }
  world.write(file, "a=1");
  CHECK_STATUS(
      world.bare("cordon setup -y && echo b=2 >> ~/.bashrc && cordon setup -y codex && cordon setup --undo -y"), 0);
  CHECK(world.read(file) == "a=1\nb=2\n");
  CHECK_STATUS(world.bare("rm ~/.bashrc && cordon setup -y && test -s ~/.bashrc && cordon setup --undo -y"), 0);
  CHECK_FALSE(world.has(file));
}

TEST_CASE("setup names an agent that it takes out of the block", "[user-only]") {
  World world;
  for (const char* name : {"claude", "codex"}) install_agent(world, name);
  CHECK_LACKS(world.cordon({"setup", "--yes", "claude"}).out, "no longer");
  CHECK_HAS(world.cordon({"setup", "codex"}).out, "claude will no longer start in cordon");
  CHECK_LACKS(world.cordon({"setup", "--yes"}).out, "no longer");
}

TEST_CASE("links, modes and ZDOTDIR are honoured", "[user-only]") {
  World world;
  install_agent(world, "claude");
  const std::string bashrc = world.write(world.home + "/dotfiles/bashrc", "a=1\n");
  const std::string zshrc = world.write(world.home + "/zsh/.zshrc", "b=2\n");
  world.write(world.home + "/.zshenv", "echo hello; ZDOTDIR=~/zsh\n");
  CHECK_STATUS(world.bare("cd; ln -s dotfiles/bashrc .bashrc; chmod 664 .bashrc; ln zsh/.zshrc dotfiles/zshrc"), 0);
  CHECK_STATUS(world.bare("umask 077; cordon setup --yes"), 0);
  CHECK(read_link(startup_file(world, "bash")) == "dotfiles/bashrc");
  CHECK(world.bare("stat -c %a " + bashrc).out == "664\n");
  CHECK_HAS(world.read(bashrc), "claude");
  CHECK_HAS(world.read(world.home + "/dotfiles/zshrc"), "claude");
  CHECK_HAS(typed(world, "zsh", "claude").out, "profile claude");
  CHECK_FALSE(world.has(startup_file(world, "zsh")));
  CHECK_STATUS(world.cordon({"setup", "--undo", "--yes"}), 0);
  CHECK(world.read(bashrc) + world.read(zshrc) == "a=1\nb=2\n");
}

TEST_CASE("nothing changes without a yes, on an unfit host, or in a file that is not cordon's to change",
          "[user-only]") {
  World world;
  install_agent(world, "claude");
  const std::string file = world.write(startup_file(world, "bash"), "a=1\n");
  CHECK_HAS(world.cordon({"setup"}).out, "Pass --yes");
  const std::string json = world.cordon({"setup", "--json"}).out;
  for (const char* piece : {"\"guarantees\"", "\"claude\"", "\"to change\""}) CHECK_HAS(json, piece);
  CHECK_STATUS(world.cordon({"setup", "--yes", "rust-dev"}), 125);
  CHECK_STATUS(world.run({}, "cordon setup --yes"), 125);
  const std::string config = world.write(world.home + "/.config/cordon/config.json", "{");
  CHECK_STATUS(world.cordon({"setup", "--yes"}), 1);
  ::unlink(config.c_str());
  ::chmod(file.c_str(), 0444);
  CHECK_HAS(world.cordon({"setup", "--yes"}).out, "--print bash");
  ::chmod(file.c_str(), 0644);
  for (const std::string answer : {"\n", "y\n"}) {
    CHECK(world.read(file) == "a=1\n");
    const auto terminal = world.start_on_terminal({"sh", "-c", "cordon setup"});
    terminal->expect("[y/N]");
    terminal->send(answer);
    CHECK_STATUS(terminal->wait(), 0);
  }
  CHECK_STATUS(world.bare("sed -i '/^unset __cordon/a mine=1' ~/.bashrc"), 0);
  CHECK_STATUS(world.cordon({"setup", "--undo", "--yes"}), 1);
  CHECK_HAS(world.read(file), "mine=1");
}

}  // namespace cordon::test
