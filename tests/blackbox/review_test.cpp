#include "tests/support/review.h"

#include "policy/review/concerns.h"

namespace cordon::test {

TEST_CASE("review shows what changed as a diff, and accepts or puts back each") {
  const World world;
  world.write(".npmrc", "fund=false\n");
  world.write(".husky/pre-commit", "npm test\n", 0755);
  world.write(".envrc", "same\n");
  const Result result = world.run(
      {}, R"(echo script-shell=x >> .npmrc; rm .husky/pre-commit; echo other > .husky/pre-commit; echo same > .envrc
    mkdir -p .opencode/tools x; printf 'a\033[2Jb\n' > .opencode/tools/x.ts; ln -s x .cargo; echo > source.c)");
  CHECK_HAS(result.err, "see `cordon review`");
  CHECK(waiting(world) == "changed .cargo\nchanged .husky/pre-commit\nchanged .npmrc\nchanged .opencode/tools/x.ts\n");
  const std::string shown = world.cordon({"review"}).out;
  for (const char* piece : {"   fund=false\n  +script-shell=x\n", "+a symlink to x\n", "+a\\x1b[2Jb\n"})
    CHECK_HAS(shown, piece);
  CHECK_LACKS(world.run({}, "echo > source.c").err, "review");
  CHECK(world.run({}, "cordon review --accept").status == 126);
  CHECK(world.cordon({"review", "--accept", "source.c"}).status == 1);
  CHECK(world.cordon({"review", "--accept", ".npmrc"}).out == "accepted ~/project/.npmrc\n");
  CHECK_STATUS(world.cordon({"review", "--reject"}), 0);
  CHECK(world.bare("cat .npmrc .husky/pre-commit; test -x .husky/pre-commit && ls -A . .opencode/tools | xargs").out ==
        "fund=false\nscript-shell=x\nnpm test\n.: .envrc .husky .npmrc .opencode source.c x .opencode/tools:\n");
  CHECK(world.cordon({"review"}).out == "nothing waits for review here\n");
}

TEST_CASE("a rejection keeps a copy of what was moved in, or edited since the run") {
  const World world;
  world.write("notes", "moved\n");
  world.write(".npmrc", "first\n");
  CHECK_STATUS(world.run({}, "mv notes .envrc; echo run > .npmrc"), 0);
  world.write(".npmrc", "edited\n");
  CHECK_HAS(world.cordon({"review", "--reject"}).out, "/rejected/.envrc.");
  CHECK(world.read(".npmrc") == "first\n");
  CHECK(world.bare("cd " + world.state + "/review/*/rejected && cat .envrc.* .npmrc.*").out == "moved\nedited\n");
}

TEST_CASE("review asks on a terminal, and takes a run's id", "[user-only]") {
  const World world;
  CHECK_STATUS(world.run({}, "echo a > .envrc; echo b > .npmrc"), 0);
  CHECK_STATUS(world.run({}, "echo c > .yarnrc"), 0);
  const std::string run =
      nlohmann::json::parse(world.cordon({"review", "--json", ".yarnrc"}).out).at(0).at("runs").at(0);
  CHECK(nlohmann::json::parse(world.bare("cd /; cordon review --json " + run).out).size() == 1);
  const auto review = world.start_on_terminal({"cordon", "review"});
  for (const auto& [shown, answer] : {std::pair{"+a", "a\n"}, {"+b", "r\n"}, {"+c", "s\n"}}) {
    review->expect(shown);
    review->expect("[q]uit? ");
    review->send(answer);
  }
  CHECK_STATUS(review->wait(), 0);
  CHECK((world.has(".envrc") && !world.has(".npmrc")));
  CHECK(waiting(world) == "changed .yarnrc\n");
}

TEST_CASE("an agent's own files are named when it matters, and only then", "[user-only]") {
  const World world;
  const std::string path =
      world.write(world.home + "/.claude.json", R"({"numStartups": 1, "mcpServers": {"mine": {"command": "m"}}})");
  const auto save = [&](const std::string& text) {
    return world
        .run({"-p", "claude"}, "cd; echo '" + text + "' > .claude.json.tmp.1; mv .claude.json.tmp.1 .claude.json")
        .err;
  };
  CHECK_LACKS(
      save(
          R"({"numStartups": 2, "mcpServers": {"mine": {"command": "m"}}, "projects": {"/p": {"mcpServers": {}, "allowedTools": []}}})"),
      "review");
  CHECK_HAS(save(R"({"numStartups": 3, "projects": {"/p": {"mcpServers": {"new": {"command": "n"}}}}})"),
            "changed  ~/.claude.json: its servers");
  CHECK_LACKS(world.cordon({"review"}).out, "numStartups");
  CHECK_STATUS(world.cordon({"review", "--reject"}), 0);
  CHECK(
      nlohmann::json::parse(world.read(path)) ==
      nlohmann::json::parse(R"({"numStartups": 3, "mcpServers": {"mine": {"command": "m"}}, "projects": {"/p": {}}})"));
  CHECK_STATUS(
      world.run(
          {"-p", "claude"},
          R"(touch ~/.claude/statusline.sh ~/.claude/CLAUDE.md ~/.claude/history.jsonl; mkdir -p .opencode d/skills/s
    touch .opencode/opencode.jsonc d/skills/s/SKILL.md; mkdir .claude; mv d/skills .claude)"),
      0);
  CHECK(waiting(world) ==
        "changed .claude/skills/s/SKILL.md\nchanged .opencode/opencode.jsonc\nchanged ~/.claude/CLAUDE.md\nchanged "
        "~/.claude/statusline.sh\n");
}

TEST_CASE("a branch or a tag that is named config is not taken for git's config", "[user-only]") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.bare("git checkout -qb old/config"), 0);
  const Result result = world.run({}, "git commit -q --allow-empty -m x && git branch fix/config && git tag config");
  CHECK_STATUS(result, 0);
  CHECK_LACKS(result.err, "cordon review");
  CHECK(waiting(world).empty());
}

TEST_CASE("no flood pushes a warning out", "[user-only]") {
  const World world;
  world.init_git();
  const Result result = world.run({}, R"(for i in $(seq 35); do git init -q r; rm -rf r; done
    mkdir -p .claude/commands; cd .claude; for i in $(seq 520); do : > commands/$i; done
    for i in $(seq 20); do mkdir -p a$i/.claude; : > a$i/.claude/settings.local.json; done
    : > settings.local.json; : > ../.npmrc)");
  for (const char* path : {"~/project/.claude/settings.local.json: ", "~/project/.npmrc: ", "and 530 more"})
    CHECK_HAS(result.err, path);
  CHECK_HAS(waiting(world), "changed .claude/commands/520\n");
}

TEST_CASE("an empty path decides nothing") {
  const World world;
  CHECK_STATUS(world.run({}, "echo a > .envrc"), 0);
  CHECK(world.cordon({"review", "--reject", ""}).status != 0);
  CHECK(waiting(world) == "changed .envrc\n");
  CHECK_STATUS(world.cordon({"review", "--reject", ".envrc"}), 0);
  CHECK(waiting(world).empty());
}

TEST_CASE("without a state directory git still commits, and the footer names what changed", "[user-only]") {
  World world;
  world.init_git();
  world.environment["XDG_STATE_HOME"] = world.write(world.outside + "/file", "") + "/state";
  const Result result =
      world.run({"--no-audit"},
                "echo x > .npmrc && git add -A && git commit -qm x && ! git remote add o https://git.example.test/a");
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.err, "changed  ~/project/.npmrc: ");
  CHECK_HAS(result.err, "it could not be kept for review");
}

TEST_CASE("a remote that a run added or changed waits for review", "[user-only]") {
  const World world;
  world.init_git();
  const auto accepted_url = [&] {
    return find_git_value(accepted_git_config(world.state, world.workspace + "/.git/config"), "remote.origin.url");
  };
  CHECK_STATUS(world.bare("git remote add origin https://git.example.test/mine"), 0);
  CHECK_LACKS(world.run({}, "git config pull.rebase true").err, "review");
  const std::string change =
      "git remote set-url origin https://git.example.test/a; git remote add up git@git.example.test:b";
  CHECK_HAS(world.run({}, change).err, "it changes remote.origin.url, remote.up.url");
  CHECK(accepted_url() == "https://git.example.test/mine");
  CHECK_STATUS(world.cordon({"review", "--reject"}), 0);
  CHECK(world.bare("git remote; git remote get-url origin; git config pull.rebase").out ==
        "origin\nhttps://git.example.test/mine\ntrue\n");
  CHECK_STATUS(world.run({}, change), 0);
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK(accepted_url() == "https://git.example.test/a");
}

}  // namespace cordon::test
