#include "tiers/worktree.h"

#include "base/error.h"
#include "policy/rules/tiers.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

struct Repository : World {
  Repository() { init_git(); }

  std::unique_ptr<Worktree> add() const {
    const HostEnv host{.variables = environment, .cwd = workspace, .home = home, .uid = ::geteuid()};
    const auto writable = [this](const std::string& path) { return path.starts_with(workspace); };
    return std::make_unique<Worktree>(host, find_repository(workspace).value(), workspace, writable);
  }
};

}  // namespace

TEST_CASE("an untouched worktree goes with its branch") {
  const Repository repository;
  const auto worktree = repository.add();
  CHECK(repository.bare("cd " + worktree->path() + " && cat README && git status --short && git log -0").out ==
        "hello\n");
  CHECK(worktree->remove_if_unchanged());
  CHECK_FALSE(exists(worktree->path()));
  CHECK(repository.bare("git branch --list 'cordon/*'; git worktree list | wc -l").out == "1\n");
}

TEST_CASE("any kind of work keeps a worktree") {
  const Repository repository;
  repository.write(".git/info/exclude", "ignored\n");
  for (const char* work : {"echo HELLO > README", "rm README", "touch ignored", "mkdir empty", "chmod +x README",
                           "git commit -q --allow-empty -m x", "git checkout -q -b other",
                           "git checkout -q --detach && git commit -q --allow-empty -m lost && git checkout -q -"}) {
    INFO(work);
    const auto worktree = repository.add();
    CHECK_STATUS(repository.bare("cd " + worktree->path() + " && " + work), 0);
    CHECK_FALSE(worktree->remove_if_unchanged());
    CHECK_STATUS(repository.bare("git -C " + worktree->path() + " rev-parse " + worktree->branch()), 0);
  }
  CHECK(repository.read("README") == "hello\n");
}

TEST_CASE("git on the host runs nothing that the repository holds") {
  Repository repository;
  const std::string mark = repository.outside + "/ran";
  for (const char* name :
       {"bin/git", "tool", "hooks/post-checkout", "hooks/reference-transaction", "hooks/post-index-change"}) {
    repository.write(name, "#!/bin/sh\necho $0 >> " + mark + "\n", 0755);
  }
  repository.write(".gitattributes", "zz filter=a.b\n");
  repository.write("zz", "checked out after the tool\n");
  CHECK_STATUS(repository.bare(R"(git add -A && git commit -qm plant && git config core.hooksPath "$PWD/hooks" &&
    git config core.fsmonitor "$PWD/tool" && git config -f .git/late filter.a.b.smudge ./tool &&
    git config 'includeIf.onbranch:cordon/*.path' late)"),
               0);
  const std::string clean_path = repository.environment["PATH"];
  repository.environment["PATH"] = repository.workspace + "/bin:" + clean_path;
  const auto worktree = repository.add();
  CHECK(worktree->skipped_filters() == Strings{"a.b"});
  CHECK(worktree->remove_if_unchanged());
  CHECK_FALSE(exists(mark));

  repository.environment["PATH"] = clean_path;
  repository.bare("git worktree add -b cordon/control ../control");
  CHECK_HAS(repository.read(mark), "./tool");
  CHECK_HAS(repository.read(mark), "post-checkout");
}

TEST_CASE("a symlink cannot redirect what git writes for a worktree") {
  const Repository repository;
  REQUIRE(::symlink(repository.outside.c_str(), (repository.workspace + "/.git/logs/refs/heads/cordon").c_str()) == 0);
  CHECK_THROWS_WITH(repository.add(), has("is a symlink"));
  CHECK(list_directory(repository.outside).empty());
}

TEST_CASE("the tables of the tiers page are the code's") {
  std::string tiers = "|---|---|---|---|\n";
  std::string limits = "|---|---|\n";
  for (const TierInfo& tier : tier_table()) {
    const std::string name = "| `" + std::string(tier.name) + "` | ";
    tiers += name + std::string(versions_text(tier.versions)) + (tier.isolates_rights ? " | yes | " : " | no | ") +
             std::string(tier.summary) + " |\n";
    for (const std::string_view limit : tier.does_not_protect) limits += name + std::string(limit) + " |\n";
  }
  const std::string page = read_file(source_path("docs/tiers.md"), 1 << 20);
  CHECK_HAS(page, tiers + "\n");
  CHECK_HAS(page, limits + "\n");
}

}  // namespace cordon::test
