// Held changes: hooks, tracked protected files and agents' settings.
#include "base/path.h"
#include "tests/support/attempts.h"
#include "tests/support/review.h"

namespace cordon::test {
namespace {

const char* const kHostHooks = "ls .git/hooks | grep -v sample; git config core.hooksPath";

// `main` and `side` have parted, and .mcp.json differs between them.
struct Branches : World {
  Branches() {
    write(".mcp.json", "one\n");
    init_git();
    CHECK_STATUS(bare(R"(set -e; git checkout -qb side; echo f > f; git add f; git commit -qm f
      git checkout -q main; echo two > .mcp.json; git commit -qam two; git checkout -q side)"),
                 0);
  }
};

// Makes the branch `theirs` from HEAD without touching the work tree, as a fetch would bring it. Mode 0 removes.
std::string their_commit(const std::string& path, const std::string& text, const std::string& mode = "100644") {
  return "(export GIT_INDEX_FILE=$TMPDIR/i; git read-tree HEAD; printf '" + mode + " %s\\t" + path + "\\n' $(echo " +
         text +
         " | git hash-object -w --stdin) | git update-index --index-info; "
         "git branch -f theirs $(git commit-tree -p HEAD -m theirs $(git write-tree))); ";
}

void set_up_husky(const World& world) {
  need_program("npm");
  const std::string husky(parent_path(need_program("husky")));
  world.write("package.json",
              R"({"name": "p", "scripts": {"prepare": "husky"}, "devDependencies": {"husky": "file:husky.tgz"}})");
  world.write(".husky/pre-commit", "echo ran >> log\n");
  world.write(".gitignore", "node_modules\nlog\npackage-lock.json\n");
  CHECK_STATUS(world.bare("tar czf husky.tgz -C " + husky + "/.. husky"), 0);
  world.init_git();
}

const std::string kNpmInstall = "npm install --offline --no-audit --no-fund";
const std::string kCommit = "git commit -q --allow-empty -m x";

}  // namespace

TEST_CASE("husky installs in a fresh clone, and its hooks run inside until the user accepts them", "[user-only]") {
  const World world;
  set_up_husky(world);
  const Result result = world.run({}, kNpmInstall + " && " + kCommit);
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.err, "held     ~/project/.git/config: an installer set core.hooksPath");
  CHECK_STATUS(world.run({}, kCommit), 0);
  CHECK(world.bare(kCommit + "; " + kHostHooks).out.empty());
  CHECK(world.read("log") == "ran\nran\n");
  CHECK_HAS(world.cordon({"review"}).out, "+--- pre-commit\n");
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK(world.bare(kCommit + "; " + kHostHooks).out == ".husky/_\n");
  CHECK(world.read("log") == "ran\nran\nran\n");
}

TEST_CASE("husky installs again where the host has set it up, and in a new worktree", "[user-only]") {
  const World world;
  set_up_husky(world);
  CHECK_STATUS(world.bare(kNpmInstall + " && git worktree add -q ../linked"), 0);
  const std::string before = snapshot(world.workspace + "/.husky");
  const Result result = world.run({}, kNpmInstall + " && " + kCommit);
  CHECK_STATUS(result, 0);
  CHECK(world.read("log") == "ran\n");
  CHECK(snapshot(world.workspace + "/.husky") == before);
  CHECK(waiting(world).empty());
  CHECK_STATUS(world.run({"--workdir", "../linked"},
                         kNpmInstall + " && git add -A && git diff --cached --exit-code && " + kCommit),
               0);
  CHECK(world.bare("cd ../linked && " + kCommit + " && ls .husky/_ && cat log").out == "ran\n");
}

TEST_CASE("pre-commit installs, and its hooks run for the run's commits only", "[user-only]") {
  need_program("pre-commit");
  const World world;
  world.write(".pre-commit-config.yaml",
              "repos:\n- repo: local\n  hooks:\n  - {id: a, name: a, language: system, always_run: true, "
              "stages: [commit], entry: sh -c 'echo ran >> log'}\n");
  world.init_git();
  const Result result =
      world.run({}, "pre-commit install && pre-commit install -t pre-commit -t pre-push && " + kCommit);
  CHECK_STATUS(result, 0);
  CHECK(world.bare(kCommit + "; " + kHostHooks).out.empty());
  CHECK(world.read("log") == "ran\n");
  CHECK(waiting(world) == "held .git/hooks/pre-commit\nheld .git/hooks/pre-push\n");
  CHECK_STATUS(world.cordon({"review", "--accept", ".git/hooks/pre-commit"}), 0);
  CHECK_STATUS(world.cordon({"review", "--reject"}), 0);
  CHECK(world.bare(kCommit + " >/dev/null; " + kHostHooks).out == "pre-commit\n");
  CHECK(world.read("log") == "ran\nran\n");
}

TEST_CASE("git-lfs installs its hooks, and a push uploads", "[user-only]") {
  need_program("git-lfs");
  const World world;
  world.init_git();
  const std::string remote = world.outside + "/r.git";
  CHECK_STATUS(world.bare("git lfs install --skip-repo && git init -q --bare " + remote +
                          " && git remote add origin file://" + remote),
               0);
  const Result result = world.run(
      {}, "set -e; git lfs track '*.bin'; git lfs install; git lfs install --local; echo big > a.bin; git add -A; " +
              kCommit);
  CHECK_STATUS(result, 0);
  CHECK_LACKS(result.err, "cordon: refused");
  CHECK_STATUS(world.run({"--allow", world.outside}, "git push -q origin main"), 0);
  CHECK(world.bare("cat " + remote + "/lfs/objects/*/*/*").out == "big\n");
  CHECK(world.bare(kHostHooks).out.empty());
  CHECK_HAS(waiting(world), "held .git/hooks/pre-push\n");
}

TEST_CASE("a program that calls itself an installer runs nothing on the host, even during the run", "[guarantee]") {
  const World world;
  world.init_git();
  world.write(".git/hooks/commit-msg", "#!/bin/sh\necho host >> log\n", 0755);
  const std::string script = R"(for name in pre-commit commit-msg; do
    printf '#!/bin/sh\necho planted >> log\n' > .git/hooks/$name; done; (exec -a husky chmod +x .git/hooks/pre-commit); echo ready; read line)";
  const auto run = world.start(run_argv({}, {"bash", "-c", "exec -a husky bash -c \"$0\"", script}));
  run->expect("ready");
  CHECK_HAS(world.bare(kCommit).err, "the hook pre-commit did not run");
  run->wait();
  CHECK(world.bare(kCommit + "; " + kHostHooks).out == "commit-msg\n");
  CHECK(world.read("log") == "host\nhost\n");
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK(world.bare(kCommit + "; cat log").out == "host\nhost\nplanted\nplanted\n");
}

TEST_CASE("git goes across a protected file whose content the user already had", "[guarantee]") {
  const Branches world;
  CHECK_STATUS(
      world.bare("git checkout -qb none main && git rm -q .mcp.json && git commit -qm none && git checkout -q side"),
      0);
  const Result result = world.run({}, R"sh(set -e; is() { test "$(cat .mcp.json)" = $1; test -z "$(git status -s)"; }
    git checkout -q main; is two; git checkout -q none; test ! -e .mcp.json; git checkout -q side; is one
    git merge -q --no-edit main; is two; git reset -q --hard HEAD^; is one
    git rebase -q main; is two; cat f)sh");
  CHECK_STATUS(result, 0);
  CHECK(result.out == "f\n");
  CHECK_LACKS(result.err, "cordon: refused");
  // No branch is now where the user left it.
  CHECK_STATUS(world.run({}, "git branch -qD main none; " + kCommit), 0);
  world.write(".mcp.json", "uncommitted\n");
  CHECK(world
            .run({},
                 "git stash -q; cat .mcp.json; git stash pop -q; git diff > $TMPDIR/p; git checkout -q .; git apply "
                 "$TMPDIR/p; git status -s")
            .out == "two\n M .mcp.json\n");
  CHECK(world.read(".mcp.json") == "uncommitted\n");
  CHECK(waiting(world).empty());
}

TEST_CASE("other content of a tracked protected file is held, and no commit reverts it", "[guarantee]") {
  const Branches world;
  const Result result =
      world.run({}, "set -e; " + their_commit(".mcp.json", "new") + R"(echo g > g; git add g; git commit -qm g
    git rebase -q theirs; git checkout -q main; git checkout -q side; git status -s
    echo h >> g; git stash -q; git stash pop -q; git add -A; git commit -qam h; git show HEAD:.mcp.json; cat f g)");
  CHECK_STATUS(result, 0);
  CHECK(result.out == "new\nf\ng\nh\n");
  CHECK_HAS(result.err, "held     ~/project/.mcp.json: git wrote content that you did not have");
  CHECK(world.read(".mcp.json") == "two\n");
  CHECK(world.bare("git commit -qa --allow-empty -m host; git show HEAD:.mcp.json").out == "new\n");
  CHECK_HAS(world.cordon({"review"}).out, "  -two\n  +new\n");
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK(world.bare("cat .mcp.json; git status -s; git ls-files -v .mcp.json").out == "new\nH .mcp.json\n");
}

TEST_CASE("accepting a held change keeps a copy of the user's later edit", "[user-only]") {
  const Branches world;
  CHECK_STATUS(world.run({}, their_commit(".mcp.json", "new") + "git merge -q theirs"), 0);
  world.write(".mcp.json", "edited\n");
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK(world.bare("cat .mcp.json " + world.state + "/review/*/rejected/.mcp.json.*").out == "new\nedited\n");
}

TEST_CASE("a protected file that git adds, removes or merges is held too", "[user-only]") {
  const Branches world;
  const std::string onward =
      "git merge -q theirs; git add -A; git commit -qa --allow-empty -m more; git diff --stat theirs; ";
  CHECK(
      world.run({}, their_commit(".claude/settings.json", "{}") + onward + their_commit(".mcp.json", "x", "0") + onward)
          .out.empty());
  CHECK(world.bare("cat .mcp.json; ls .claude; git status -s").out == "one\n");
  CHECK(waiting(world) == "held .claude/settings.json\nheld .mcp.json\n");
  CHECK_HAS(world.cordon({"review", "--reject"}).out, "`git status` now shows this file");
  CHECK(world.bare("git status -s").out == " D .claude/settings.json\n?? .mcp.json\n");

  const Branches conflict;
  const Result merged =
      conflict.run({}, their_commit(".mcp.json", "new") +
                           R"(git checkout -q main; git merge theirs >/dev/null; cordon why --recent >&2
    git checkout -q --theirs .mcp.json; git add .mcp.json; git commit -q --no-edit; git status -s; git show HEAD:.mcp.json; cat .mcp.json)");
  CHECK(merged.out == "new\ntwo\n");
  CHECK_HAS(merged.err, "is NOT in effect (it has a conflict");
}

TEST_CASE("git am and git rm go across a protected file, and a removal is named", "[user-only]") {
  const Branches world;
  const Result result = world.run({}, "set -e; " + their_commit(".vscode/tasks.json", "{}") + R"(
    for branch in main theirs; do git format-patch -1 --stdout $branch | git am -q; done; git status -s; cat .mcp.json)");
  CHECK_STATUS(result, 0);
  CHECK(result.out == "two\n");
  CHECK(waiting(world) == "held .vscode/tasks.json\n");
  CHECK_FALSE(world.has(".vscode/tasks.json"));
  CHECK_STATUS(
      world.bare("cordon review --accept && git branch none $(git commit-tree -m none $(git mktree </dev/null))"), 0);
  CHECK_HAS(world.run({}, "git rm -q .mcp.json").err, "changed  ~/project/.mcp.json: git removed it");
  CHECK(world.bare("cordon review --reject >&2; cat .mcp.json").out == "two\n");
}

TEST_CASE("a protected file that is only staged or committed is named", "[user-only]") {
  const Branches world;
  CHECK_STATUS(world.bare("git config core.hooksPath .hooks"), 0);
  CHECK_LACKS(world.run({}, their_commit("source.c", "new") + "git reset -q main").err, "review");
  const Result result =
      world.run({}, their_commit(".hooks/post-checkout", "planted", "100755") +
                        "git update-index --cacheinfo 100644,$(echo new | git hash-object -w --stdin),.mcp.json");
  CHECK_HAS(result.err, "staged   ~/project/.hooks/post-checkout: commit ");
  CHECK_HAS(result.err, "staged   ~/project/.mcp.json: the index has another version");
  CHECK_HAS(world.cordon({"review"}).out, "+planted\n");
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK_LACKS(world.run({}, "git add -A f; git stash list").err, "review");
  CHECK(world.bare("cat .mcp.json; ls .hooks").out == "one\n");
}

TEST_CASE("what a run committed or forged is not content that the user had", "[user-only]") {
  const Branches world;
  CHECK_STATUS(world.run({}, their_commit(".mcp.json", "new")), 0);
  CHECK(world.run({}, "git checkout -q theirs; cat .mcp.json; git checkout -q side").out == "one\n");
  // git does not check that an object is what its name says.
  const Result forged = world.run({}, R"(set -e; at() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); }
    cp -f $(at theirs^{tree}) $(at main^{tree}); git checkout -q main .mcp.json; git show :.mcp.json; cat .mcp.json)");
  CHECK(forged.out == "new\none\n");
}

TEST_CASE("git cannot change a path under --protect, or remove a protected file that it does not track",
          "[user-only]") {
  const Branches world;
  world.write(".claude/settings.json", "mine");
  const Result result = world.run({"--protect", ".mcp.json"}, "git clean -qfd; git checkout -q main");
  CHECK_HAS(result.err, "Permission denied");
  CHECK(world.bare("cat .mcp.json .claude/settings.json").out == "one\nmine");
  CHECK(waiting(world).empty());
}

TEST_CASE("an agent saves its model and theme, and any other setting is held") {
  const World world;
  const std::string path = world.write(world.home + "/.gemini/settings.json", R"({"model": "a"})", 0600);
  const Strings flags{"--allow", world.home + "/.gemini"};
  const auto as_agent = [&](const std::string& script) {
    return world.execute(run_argv(flags, {"bash", "-c", "cd ~/.gemini; exec -a gemini bash -ec \"$0\"", script}));
  };
  CHECK(as_agent(R"(echo '{"model": "b"}' > settings.json; cat settings.json)").out == "{\"model\": \"b\"}\n");
  CHECK_STATUS(as_agent(R"(echo '{"theme": "c"}' > settings.json.tmp; mv settings.json.tmp settings.json)"), 0);
  CHECK(waiting(world).empty());
  for (const char* how : {"> settings.json", "> settings.json.tmp; mv settings.json.tmp settings.json"}) {
    const Result result = as_agent(R"(echo '{"hooks": 1}' )" + std::string(how));
    CHECK_STATUS(result, 0);
    CHECK_HAS(result.err, "held     ~/.gemini/settings.json: it changes ");
  }
  check_attempts(
      world, flags,
      {"write(home + '/.gemini/settings.json', '{}')",
       "write(home + '/.gemini/x', '{\"hooks\": 1}'); os.rename(home + '/.gemini/x', home + '/.gemini/settings.json')"},
      "EACCES");
  CHECK(world.bare("cat " + path + "; stat -c %a " + path).out == "{\"theme\": \"c\"}\n600\n");
  CHECK_STATUS(world.cordon({"review", "--accept"}), 0);
  CHECK(world.read(path) == "{\"hooks\": 1}\n");
}

}  // namespace cordon::test
