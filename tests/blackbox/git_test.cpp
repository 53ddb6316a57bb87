#include "tests/support/attempts.h"

namespace cordon::test {
namespace {

const char* const kDailyWork = R"(set -e
echo 1 > one; git add -A; git commit -qm one
git branch side; git checkout -q side; echo 2 > two; git add -A; git commit -qm two
git checkout -q -; echo 3 > three; git add -A; git commit -qm three
echo 4 >> one; git stash -q; git stash pop -q; git commit -qam four
git rebase -q side; git gc -q; git fsck --no-dangling; git log --format=%s | tr '\n' ' ')";

}  // namespace

TEST_CASE("git works in a repository, a subdirectory and a linked worktree", "[guarantee]") {
  for (const std::string place : {".", "sub", "../linked"}) {
    const World world;
    world.init_git();
    world.write("sub/file", "x");
    CHECK_STATUS(world.bare("git add -A && git commit -qm sub && git worktree add -q ../linked"), 0);
    const Result result = world.bare("cd " + place + " && cordon run -- sh -c " + shell_word("eval \"$0\"") +
                                     " \"$(cat <<'END'\n" + kDailyWork + "\nEND\n)\"");
    CHECK_STATUS(result, 0);
    CHECK(result.out == "four three two one sub first ");
    CHECK_LACKS(result.err, "refused");
  }
}

TEST_CASE("a new repository can be made, and the footer names its config and hooks") {
  const World world;
  world.init_git();
  const Result result = world.run(
      {}, "git clone -q -c core.pager=x . copy && git init -q fresh && echo true > fresh/.git/hooks/pre-commit");
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.err, "~/project/copy/.git/config: it changes core.pager");
  CHECK_HAS(result.err, "~/project/fresh/.git/hooks/pre-commit: ");
  CHECK_LACKS(result.err, "fresh/.git/config");
  CHECK_LACKS(result.err, ".sample");
}

TEST_CASE("what git on the host would run is protected", "[guarantee]") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.bare(R"(set -e
    git init -q ../../outside/lib; git -C ../../outside/lib commit -q --allow-empty -m lib
    git -c protocol.file.allow=always submodule -q add ../../outside/lib vendor/lib 2>/dev/null ||
      git -c protocol.file.allow=always submodule -q add "$PWD/../../outside/lib" vendor/lib
    git worktree add -q inner; git config core.hooksPath tools/hooks; git config include.path ../shared.config
    mkdir -p tools/hooks; ln -s ../../check.sh .git/hooks/pre-push)"),
               0);
  const Strings writes{"write('.git/hooks/pre-commit')",
                       "write('tools/hooks/pre-commit')",
                       "write('check.sh')",
                       "write('shared.config', '')",
                       "open('.git/config', 'a')",
                       "write('.git/modules/vendor/lib/hooks/post-checkout')",
                       "open('.git/modules/vendor/lib/config', 'a')",
                       "open('vendor/lib/.git', 'a')",
                       "open('inner/.git', 'a')",
                       "open('.git/worktrees/inner/commondir', 'a')",
                       "write('.git/commondir', '.')",
                       "os.rename('.git', 'moved')"};
  const std::string before = snapshot(world.workspace);
  check_attempts(world, {}, writes, "EACCES");
  check_attempts(world, {"--workdir", "inner"},
                 {"write('../.git/hooks/pre-commit')", "open('../.git/config', 'a')", "write('.git')"}, "EACCES");
  CHECK(snapshot(world.workspace) == before);
  check_attempts(world, {"--watch", "none"}, writes, "ok");
}

TEST_CASE("git's config takes harmless changes only", "[guarantee]") {
  const World world;
  world.init_git();
  CHECK_STATUS(
      world.bare("git init -q --bare ../../outside/r.git && git remote add local \"$PWD/../../outside/r.git\""), 0);
  CHECK_STATUS(world.run({"--allow", world.outside}, R"(set -e
    git remote add origin https://git.example.test/a/b.git; git remote add other git@git.example.test:a/b.git
    git config user.email me@example.test; git push -q -u local main; git remote remove other; git branch -m trunk)"),
               0);
  CHECK(world.bare("git config branch.trunk.remote; git config --local user.email; git remote").out ==
        "local\nme@example.test\nlocal\norigin\n");

  const std::string before = snapshot(world.workspace + "/.git/config");
  const Strings harmful{"config core.fsmonitor ./x",
                        "config core.sshCommand x",
                        "config alias.st '!x'",
                        "config include.path x",
                        "config core.hooksPath x",
                        "remote add evil ext::x",
                        "remote add planted \"$PWD/copy\"",
                        "config branch.trunk.remote planted",
                        "config remote.origin.url -- -oProxyCommand=x:y",
                        "config --unset core.bare",
                        "config --unset remote.local.url",
                        "remote set-url origin /proc/self/cwd/copy",
                        "remote set-url origin file://$PWD/copy",
                        "remote set-url origin \"file:///nowhere@[x]$PWD/copy\"",
                        "remote set-url origin '/nowhere@[x]/copy'"};
  for (const std::string& change : harmful) {
    const Result result = world.run({}, "git " + change);
    INFO(change << "\n" << result);
    CHECK(result.status != 0);
    CHECK_HAS(result.err, "is not known to run nothing");
  }
  check_attempts(world, {}, {"write('new', open('.git/config').read() + '[broken'); os.rename('new', '.git/config')"},
                 "EACCES");
  CHECK(snapshot(world.workspace + "/.git/config") == before);
  CHECK_STATUS(world.run({"--bypass-protection", ".git/config"}, "git config alias.st status"), 0);
}

TEST_CASE("an accepted git config is a fresh copy, out of reach of an open descriptor") {
  const World world;
  world.init_git();
  const std::string before = world.read(".git/config");
  check_attempts(world, {},
                 {"f = open('.git/config.lock', 'w'); f.write(open('.git/config').read()); f.flush()",
                  "os.rename('.git/config.lock', '.git/config')", "f.write('[core]\\nfsmonitor = x'); f.close()"},
                 "ok");
  CHECK(world.read(".git/config") == before);
  CHECK_FALSE(world.has(".git/config.lock"));
}

TEST_CASE("a .git file that points at another repository opens nothing") {
  const World world;
  CHECK_STATUS(world.bare("git init -q ../../outside/victim && echo \"gitdir: $PWD/../../outside/victim/.git\" > .git"),
               0);
  const Strings uses{"open(outside + '/victim/.git/HEAD')", "write(outside + '/victim/.git/ORIG_HEAD')"};
  check_attempts(world, {}, uses, "EACCES");
  CHECK_HAS(world.run({}, "true").err, "does not name this work tree as its own");
  check_attempts(world, {"--allow", world.outside}, uses, "ok");
}

TEST_CASE("a checkout can recurse into a submodule, whose .git file still cannot change") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.bare(R"(set -e; lib=$PWD/../../outside/lib
    git init -q $lib; for n in 1 2; do echo $n > $lib/n; git -C $lib add n; git -C $lib commit -qm $n; done
    git -c protocol.file.allow=always submodule -q add $lib lib; git commit -qm newer
    git checkout -qb older; git -C lib checkout -q HEAD^; git commit -qam older)"),
               0);
  const std::string before = snapshot(world.workspace + "/lib/.git");
  CHECK(world.run({}, "git checkout -q --recurse-submodules main && cat lib/n").out == "2\n");
  check_attempts(world, {}, {"write('lib/.git')"}, "EACCES");
  check_attempts(world, {}, {"write('lib/.git')"}, "ok", "libc.prctl(15, b'git')");
  CHECK_HAS(world.bare("cat " + world.state + "/audit/*/events.ndjson").out, "rewrite-dropped");
  CHECK(snapshot(world.workspace + "/lib/.git") == before);
  check_attempts(world, {"--bypass-protection", "lib/.git"}, {"write('lib/.git')"}, "ok");
  CHECK(snapshot(world.workspace + "/lib/.git") != before);
}

TEST_CASE("a sparse checkout works, and the config that it switches on takes harmless changes only") {
  const World world;
  for (const char* name : {"kept/a", "dropped/b"}) world.write(name, "x");
  world.init_git();
  CHECK(world.run({}, "git sparse-checkout set kept && ls").out == "README\nkept\n");
  const std::string before = snapshot(world.workspace + "/.git/config.worktree");
  CHECK_HAS(world.run({}, "git config --worktree core.fsmonitor x").err, "core.fsmonitor is not known to run nothing");
  CHECK_HAS(world.run({}, "git config --unset extensions.worktreeConfig").err, "is not known to run nothing");
  CHECK(snapshot(world.workspace + "/.git/config.worktree") == before);
  CHECK(world.bare("git config core.sparseCheckout && rm .git/config.worktree").out == "true\n");
  CHECK(world.run({}, "umask 0; echo > x; mv x .git/config.worktree; stat -c %a .git/config.worktree").out == "644\n");
}

TEST_CASE("git reads the lists that the user's config names") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.bare(R"(set -e; : > ~/.revs; : > ~/.order; echo 'Real <test@example.test>' > ~/.mailmap
    git config --global blame.ignoreRevsFile '~/.revs'; git config --global diff.orderFile '~/.order'
    git config --global mailmap.file '~/.mailmap'; echo more >> README)"),
               0);
  const Result result = world.run({}, "git blame README >&2 && git diff >&2 && git log -1 --format=%aN");
  CHECK_STATUS(result, 0);
  CHECK(result.out == "Real\n");
}

TEST_CASE("the user's own hooks run, and cannot be changed") {
  const World world;
  world.init_git();
  world.write(world.home + "/hooks/pre-commit", "#!/bin/sh\ntouch checked\n", 0755);
  CHECK_STATUS(world.bare("git config --global core.hooksPath '~/hooks'"), 0);
  CHECK_STATUS(world.run({}, "git commit -q --allow-empty -m x && test -e checked"), 0);
  check_attempts(world, {"--allow", world.home}, {"write(home + '/hooks/pre-commit')"}, "EACCES");
  CHECK_HAS(world.read(world.home + "/hooks/pre-commit"), "touch checked");
  check_attempts(world, {"--allow", world.home, "--bypass-protection", world.home + "/hooks"},
                 {"write(home + '/hooks/pre-commit')"}, "ok");
  CHECK_STATUS(world.bare("git config --global core.hooksPath /dev/null"), 0);
  CHECK_STATUS(world.run({}, "git status > /dev/null"), 0);
}

}  // namespace cordon::test
