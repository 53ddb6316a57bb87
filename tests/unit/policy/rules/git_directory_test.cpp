#include "policy/rules/git_directory.h"

#include <random>

#include "policy/rules/git_index.h"
#include "policy/rules/held_rules.h"
#include "tests/support/catch.h"

namespace cordon::test {
namespace {

GitEntry entry_of(const std::string& relative) {
  return classify_git_path("/p/.git", "/p/.git/" + relative).entry;
}

std::string number(std::size_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string index_of(const Strings& paths, std::size_t version, std::size_t hash_size) {
  std::string index = "DIRC" + number(version, 4) + number(paths.size(), 4);
  std::size_t previous = 0;
  for (const std::string& path : paths) {
    std::string entry =
        std::string(24, 'x') + number(0100644, 4) + std::string(12 + hash_size, 'x') + number(path.size(), 2);
    entry += version == 4 ? number(std::exchange(previous, path.size()), 1) + path : path;
    index += entry + std::string(version == 4 ? 1 : 8 - entry.size() % 8, '\0');
  }
  return index + std::string(hash_size, '\0');
}

}  // namespace

TEST_CASE("each part of git's layout has its kind, in submodules and worktrees too") {
  using enum GitEntry;
  const std::vector<std::pair<GitEntry, Strings>> kinds{
      {data, {"HEAD", "refs/heads/config", "logs/HEAD", "info/exclude", "worktrees/w/gitdir", "modules/a/b/HEAD"}},
      {object, {"objects/ab/cd", "modules/a/objects/pack/p"}},
      {index, {"index", "sharedindex.ab", "worktrees/w/index", "modules/a/b/index"}},
      {config, {"config", "modules/a/b/config", "modules/a/modules/b/config", "worktrees/w/config.worktree"}},
      {state, {"rebase-merge/git-rebase-todo", "sequencer/opts", "MERGE_RR", "worktrees/w/rebase-apply/apply-opt"}},
      {lock, {"index.lock", "config.lock", "modules/a/config.lock", "sequencer/todo.lock"}},
      {hook, {"hooks/pre-commit", "modules/a/b/hooks/x"}},
      {unlisted,
       {"commondir", "modules/a/commondir", "objects/info/alternates", "remotes/origin", "worktrees/w/objects",
        "info/HEAD"}}};
  for (const auto& [kind, paths] : kinds) {
    for (const std::string& path : paths) {
      CAPTURE(path);
      CHECK(entry_of(path) == kind);
    }
  }
}

TEST_CASE("an index is read back whole, and no damage lets a path out of the work tree") {
  std::mt19937 random(1);
  const Strings names{"a", "b.c", "..", ".", ".git", ".GIT", "", ".gitignore", "..."};
  for (int round = 0; round < 3000; ++round) {
    Strings paths(1 + random() % 3, "d");
    bool stays = true;
    for (std::string& path : paths) {
      const std::size_t choice = random() % names.size();
      path += "/" + names[choice] + "/f";
      stays = stays && (choice < 2 || choice > 6);
    }
    const std::size_t hash_size = random() % 2 == 0 ? kSha1Size : kSha256Size;
    std::string index = index_of(paths, 2 + random() % 3, hash_size);
    const auto read = [&] { return read_git_index(index, hash_size, [](std::string_view) { return true; }); };
    REQUIRE(read().objection.empty() == stays);
    Strings found;
    for (const IndexEntry& entry : read().entries) found.push_back(entry.path);
    REQUIRE(found == (stays ? paths : Strings{}));
    index[random() % index.size()] = "./\0\xff"[random() % 4];
    index.resize(index.size() - random() % 2 * (random() % index.size()));
    for (const IndexEntry& entry : read().entries) REQUIRE_FALSE(contains("/" + entry.path + "/", "/../"));
  }
}

TEST_CASE("every command of a to-do list is guarded, once") {
  std::mt19937 random(2);
  const Strings pieces{"exec", "x", " ", "\t", "\n", "\r\n", "pick 1", "#", "payload"};
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (std::size_t left = random() % 10; left > 0; --left) text += pieces[random() % pieces.size()];
    const std::string guarded = harmless_state_file("git-rebase-todo", text).value();
    CAPTURE(text);
    REQUIRE(harmless_state_file("todo", guarded) == guarded);
    for (const std::string& line : split(guarded, '\n')) {
      if (trim(line).starts_with('x') || trim(line).starts_with("exec"))
        REQUIRE((contains(line, "CORDON_SANDBOX") || !contains(line, "payload")));
    }
  }
  CHECK(harmless_state_file("opts", "[options]\nstrategy = ort\n"));
  CHECK_FALSE(harmless_state_file("opts", "[options]\nstrategy = mine\n"));
  CHECK_FALSE(harmless_state_file("MERGE_RR", "ab\t../x"));
}

TEST_CASE("an installer is known by its program or its script, and not by its arguments") {
  for (const Strings& argv : {Strings{"/usr/bin/git-lfs", "track"},
                              {"python3", "-m", "pre_commit"},
                              {"node", "/p/node_modules/husky/bin.js"},
                              {"node", ".husky/install.mjs"}})
    CHECK(installs_hooks(argv));
  for (const Strings& argv : {Strings{"tee", ".git/hooks/pre-commit"},
                              {"python3", "-c", "open('.git/hooks/pre-commit')"},
                              {"python3", "-Bc", "a/pre-commit"},
                              {}})
    CHECK_FALSE(installs_hooks(argv));
  CHECK(parse_worktree_command({"git", "-C", "d", "worktree", "add", "-b", "b", "--force", "p", "main"}).path == "p");
}

}  // namespace cordon::test
