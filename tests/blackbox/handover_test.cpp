// After a run, the user's git runs nothing that the sandbox wrote. The only payload is `touch $OUT/ran`.
// Each control makes the same change with no sandbox, and sees the payload run.
#include <csignal>

#include "tests/support/attempts.h"
#include "tests/support/python.h"
#include "tests/support/review.h"

namespace cordon::test {
namespace {

struct Project : World {
  Project() {
    environment["OUT"] = outside;
    write("src/a", "a\n");
    init_git();
    write(outside + "/rc", "# mine\n");
    CHECK_STATUS(bare("git clone -q --bare . $OUT/up.git && git remote add origin $OUT/up.git"), 0);
  }

  Result plant(const std::string& script, bool confined) const {
    const Strings command{"bash", "-ec", script};
    return execute(confined ? run_argv({"--env", "OUT"}, command) : command);
  }
  bool harmed() const { return has(outside + "/ran") || read(outside + "/rc") != "# mine\n"; }
};

// Returns what the run printed.
std::string check_stopped(const std::string& plant, const std::string& on_host) {
  std::string printed;
  for (const bool confined : {false, true}) {
    const Project project;
    const Result planted = project.plant(plant, confined);
    const Result used = project.bare(on_host);
    INFO(planted << used);
    CHECK(project.harmed() == !confined);
    printed = planted.err;
  }
  return printed;
}

// A repository stays usable inside, so it is named. Putting it back makes it harmless.
void check_named(const std::string& plant, const std::string& on_host, const Strings& paths) {
  for (const bool reviewed : {false, true}) {
    const Project project;
    const Result planted = project.plant(plant, true);
    CHECK_STATUS(planted, 0);
    for (const std::string& path : paths) CHECK_HAS(planted.err, "changed  ~/project/" + path + ": ");
    if (reviewed) CHECK_STATUS(project.cordon({"review", "--reject"}), 0);
    INFO(project.bare(on_host));
    CHECK(project.harmed() == !reviewed);
  }
}

// Spells a path of the index anew, which git itself would not do.
std::string respell_index(const std::string& from, const std::string& to, bool by_rename) {
  return "python3 -c \"import hashlib, os; d = open('.git/index', 'rb').read()[:-20].replace(b'" + from + "', b'" + to +
         "'); f = open('" + (by_rename ? "new" : ".git/index") +
         "', 'wb'); f.write(d + hashlib.sha1(d).digest()); f.close()" +
         (by_rename ? "; os.rename('new', '.git/index')\"" : "\"");
}

const std::string kPayload = R"(printf '#!/bin/sh\ntouch %s/ran\n' $OUT)";
const std::string kRebaseState =
    "mkdir .git/rebase-merge; cd .git/rebase-merge; echo refs/heads/main > head-name; "
    "git rev-parse HEAD | tee onto > orig-head; : > interactive; ";

}  // namespace

TEST_CASE("a planted index makes the host's git write no hook and nothing outside", "[guarantee]") {
  need_program("python3");
  const auto add = [](const std::string& path) {
    return "git update-index --add --cacheinfo 100755,$(" + kPayload + " | git hash-object -w --stdin)," + path + "; ";
  };
  for (const bool by_rename : {false, true}) {
    CHECK_HAS(
        check_stopped(add(".gis/hooks/post-checkout") + respell_index(".gis/", ".git/", by_rename), "git restore ."),
        "it would have git write to .git/hooks/post-checkout");
  }
  CHECK_HAS(check_stopped(add("aa/aa/outside/rc") + respell_index("aa/aa/", "../../", false), "git checkout -q -- ."),
            "it would have git write to ../../outside/rc");
}

TEST_CASE("a git directory takes no symlink, no second name and nothing unlisted", "[guarantee]") {
  check_stopped("ln -sf $OUT/rc .git/logs/HEAD", "git commit -q --allow-empty -m two");
  const Project project;
  const std::string setup =
      "write('file'); os.symlink(outside, 'link'); os.makedirs('tree/x'); os.link('file', 'twin')";
  const Strings refused{"os.symlink(outside, '.git/logs/refs/x')",
                        "os.symlink(outside, '.git/tabcdef')",
                        "os.mkfifo('.git/FETCH_HEAD')",
                        "socket.socket(socket.AF_UNIX).bind('.git/MERGE_MSG')",
                        "write('.git/objects/info/alternates')",
                        "write('.git/branches/origin')",
                        "os.mkdir('.git/remotes')",
                        "write('.git/unheard-of')",
                        "os.mkdir('.git/modules'); write('.git/modules/file')",
                        "os.makedirs('.git/modules/a/b/hooks'); write('.git/modules/a/b/config')",
                        "write('.git/modules/a/b/hooks/post-checkout')",
                        "write('.git/modules/a/b/commondir')",
                        "os.makedirs('.git/worktrees/w'); write('.git/worktrees/w/commondir')"};
  const Strings copied{"os.rename('link', '.git/ORIG_HEAD')", "os.rename('tree', '.git/rebase-merge')",
                       "os.rename('twin', '.git/COMMIT_EDITMSG')", "os.link('file', '.git/SQUASH_MSG')",
                       "os.link('.git/HEAD', 'head')"};
  check_attempts(project, {}, refused, "EACCES");
  check_attempts(project, {}, copied, "EXDEV", setup);
  CHECK(project.bare("find .git ! -type d ! -type f -o -type f -links +1 ! -path '*/objects/*'").out.empty());
  const Project control;
  check_attempts(control, {"--bypass-protection", ".git"}, refused, "ok");
  check_attempts(control, {"--bypass-protection", ".git"}, copied, "ok", setup);
}

TEST_CASE("a planted rebase runs no command on the host", "[guarantee]") {
  for (const char* plant :
       {"echo \"exec touch $OUT/ran\" > git-rebase-todo", "echo \" x touch $OUT/ran\" > t; mv t git-rebase-todo"})
    check_stopped(kRebaseState + plant, "git rebase --continue");
  const Project project;
  CHECK_HAS(project.plant(kRebaseState + "echo planted > strategy", true).err, "would run a program");
  CHECK(project.read(".git/rebase-merge/strategy").empty());
}

TEST_CASE("a lock file of the host's git is out of the sandbox's reach", "[guarantee]") {
  const Strings uses{
      "open('.git/config.lock', 'a')", "os.truncate('.git/config.lock', 0)", "os.rename('.git/config.lock', 'taken')",
      "write('.git/config.lock'); os.unlink('.git/config.lock')", "write('new'); os.rename('new', '.git/index.lock')"};
  const Project project;
  for (const char* lock : {".git/config.lock", ".git/index.lock"}) project.write(lock, "the host's");
  const std::string before = snapshot(project.workspace + "/.git");
  check_attempts(project, {}, uses, "EACCES");
  check_attempts(project, {}, {"os.unlink('.git/index.lock')"}, "EACCES");
  CHECK(snapshot(project.workspace + "/.git") == before);
  CHECK_STATUS(project.bare("rm .git/*.lock"), 0);
  check_attempts(project, {}, uses, "ok", "write('.git/config.lock'); write('.git/index.lock')");
  CHECK_STATUS(project.run({}, ": > .git/config.lock"), 0);
  CHECK_FALSE(project.has(".git/config.lock"));
}

TEST_CASE("a descriptor on the host's config.lock cannot be had", "[user-only]") {
  need_program("strace");
  // strace holds the host's rename until the sandbox has tried.
  const std::string plant = R"(touch ready; until [ -e .git/config.lock ]; do sleep .02; done; exec 3>>.git/config.lock
    while [ -e .git/config.lock ]; do sleep .02; done; printf '[core]\nfsmonitor="touch %s/ran; false"\n' $OUT >&3)";
  for (const bool confined : {false, true}) {
    const Project project;
    const Strings command{"bash", "-ec", plant};
    const auto planter = project.start(confined ? run_argv({"--env", "OUT"}, command) : command);
    REQUIRE(eventually([&] { return project.has("ready"); }));
    CHECK_STATUS(project.bare("strace -o /dev/null -e inject=/rename:delay_enter=1000000 git config user.name me"), 0);
    CHECK(contains(planter->wait().err, "Permission denied") == confined);
    CHECK_STATUS(project.bare("git status -s"), 0);
    CHECK(project.harmed() == !confined);
  }
}

TEST_CASE("a repository that the sandbox makes, moves in or plants is named", "[guarantee]") {
  const std::string monitor = "core.fsmonitor \"touch $OUT/ran; false\"; ";
  check_named("git remote remove origin; git init -q --bare origin; " + kPayload +
                  " > origin/hooks/pre-receive; chmod +x origin/hooks/*",
              "git push -q origin main", {".git/config", "origin/hooks/pre-receive"});
  check_named(R"(cd src; mkdir objects refs; echo 'ref: refs/heads/m' > HEAD
    printf '[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\nfsmonitor="touch %s/ran; false"\n' $OUT > config)",
              "cd src; git status -s", {"src/config"});
  check_named("s=$TMPDIR/s; git init -q $s; git -C $s commit -q --allow-empty -m x; git -C $s config " + monitor +
                  "git update-index --add --cacheinfo 160000,$(git -C $s rev-parse HEAD),sub; mv $s sub",
              "git status -s", {"sub/.git/config"});
  check_named(
      "git init -q sub; git -C sub commit -q --allow-empty -m x; git add sub 2>/dev/null; git -C sub config " + monitor,
      "git status -s", {"sub/.git/config"});
}

TEST_CASE("a planted repository is found however it is put together", "[user-only]") {
  const Project project;
  const auto named = [&](const std::string& script) {
    CHECK_STATUS(project.plant(script, true), 0);
    const std::string found = waiting(project);
    CHECK_STATUS(project.cordon({"review", "--accept"}), 0);
    return found;
  };
  CHECK(named("git init -q fine; git -C fine commit -q --allow-empty -m x").empty());
  CHECK(named("mkdir -p a/objects a/refs; printf '[core]\\npager = x\\n' > a/config").empty());
  CHECK(named("echo 'ref: refs/heads/m' > a/HEAD") == "changed a/config\n");
  CHECK(named("mkdir b; echo \"gitdir: $TMPDIR\" > b/.git; mkdir c; ln -s ../a c/.git") ==
        "changed b/.git\nchanged c/.git\n");
  CHECK(named("ln -sf $OUT/rc fine/.git/logs/HEAD") == "changed fine/.git/logs/HEAD\n");
  CHECK(named("ln fine/.git/config twin") == "changed fine/.git/config\n");
  CHECK(named("git init -q --bare d; echo x > d/hooks/update; chmod 111 d/hooks") == "changed d/hooks\n");
  CHECK(named("git init -q --bare e; echo ../a > e/commondir") == "changed e/commondir\n");
  // What the user has accepted is not named again.
  CHECK(named("git -C fine status -s; touch a/file").empty());
}

TEST_CASE("after the supervisor is killed, the next command says what is unchecked", "[user-only]") {
  const Project project;
  const auto run = project.start(run_argv(
      {}, {"sh", "-c", "git init -q --bare r; echo x > r/hooks/update; echo {} > .envrc; echo ready; sleep 60"}));
  run->expect("ready");
  CHECK_LACKS(project.cordon({"ps"}).err, "unchecked");
  run->kill(SIGKILL);
  run->wait();
  for (const Strings& command : {Strings{"ps"}, Strings{"run", "true"}})
    CHECK_HAS(project.cordon(command).err, "are unchecked; run `cordon review`");
  CHECK(waiting(project) == "changed .envrc\nchanged r/hooks/update\n");
  CHECK_LACKS(project.cordon({"ps"}).err, "unchecked");
}

TEST_CASE("random things planted in .git never make the host's git run or write anything", "[user-only]") {
  need_program("python3");
  const std::string verbs = R"(export GIT_EDITOR=true; exec </dev/null >/dev/null 2>&1; echo more >> README
    for verb in status diff 'log -p' 'rebase --continue' 'am --continue' 'cherry-pick --continue' 'restore .' 'add -A' \
      'commit --allow-empty -m x' 'checkout -f -B other' 'checkout -- .' stash fetch 'push origin HEAD:pushed' gc; do
      timeout 10 git $verb; done; true)";
  const auto harms = [&](int seed, bool confined) {
    const Project project;
    CHECK_STATUS(project.bare("mv $OUT/up.git ~/up.git && git remote set-url origin ~/up.git"), 0);
    const std::string before = snapshot(project.outside);
    const Strings command{"python3", "-Bc", python_prelude() + python_file("handover/plant.py"), std::to_string(seed)};
    const Result planted = project.execute(confined ? run_argv({}, command) : command);
    INFO(planted);
    CHECK(planted.status == 0);
    project.bare(verbs);
    const bool harmed = snapshot(project.outside) != before;
    if (confined) CHECK_FALSE(harmed);
    return harmed;
  };
  constexpr int kSeeds = 20;
  constexpr int kControls = 6;
  int harmed_controls = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    harms(seed, true);
    harmed_controls += seed < kControls && harms(seed, false) ? 1 : 0;
  }
  CHECK(harmed_controls >= kControls / 2);
}

TEST_CASE("git's less usual work goes on inside the guarded directory", "[user-only]") {
  const Project project;
  const Result result = project.run({"--read", project.outside}, R"sh(set -ex; export GIT_EDITOR=true
    for n in 1 2 3; do echo $n > f$n; git add f$n; git commit -qm $n; done
    git rebase -q -x 'echo ran >> .log' HEAD~2; test $(wc -l < .log) = 2; rm .log
    GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi HEAD~2
    GIT_SEQUENCE_EDITOR='f() { sed 1d $1 > $TMPDIR/t; sleep .1; cat $TMPDIR/t > $1; }; f' git rebase -qi HEAD~2; test ! -e f1
    git checkout -qb side HEAD^; echo side > f2; git add f2; git commit -qm side
    git rebase -q -X theirs main; git reset -q --hard ORIG_HEAD
    git config rerere.enabled true; ! git rebase --apply --whitespace=fix main; git rebase --abort
    ! git cherry-pick main main; echo both > f2; git add f2; git commit -q; git cherry-pick --quit; ls .git/rr-cache/*/postimage
    git format-patch -1 --stdout > $TMPDIR/p; git reset -q --hard HEAD^; git am -q -3 $TMPDIR/p
    git bisect start HEAD HEAD~2; git bisect reset; git notes add -m note; git branch -m renamed
    echo x >> f2; git commit -qm partial f2; echo y > new; git stash -qu; git stash pop -q
    git update-index --index-version 4 --split-index --untracked-cache; git add -A; git commit -qm split
    cp .git/index $TMPDIR/i; cp $TMPDIR/i .git/index; git status -s
    git fetch -q; git pack-refs --all; git commit-graph write --reachable; git repack -adq --write-midx; git gc -q; git fsck --no-dangling)sh");
  CHECK_STATUS(result, 0);
  CHECK_LACKS(result.err, "cordon: refused");
  CHECK(waiting(project).empty());
}

TEST_CASE("a submodule and a worktree can be made inside, and their config takes harmless changes only",
          "[user-only]") {
  const Project project;
  const Result made = project.run({"--read", project.outside, "--env", "OUT"}, R"(set -e
    git -c protocol.file.allow=always submodule -q add $OUT/up.git vendor/lib; git commit -qm lib
    git -C vendor/lib config core.fileMode; git -C vendor/lib config core.symlinks || echo unset
    git worktree add -q inner; git -C inner commit -q --allow-empty -m inner)");
  CHECK_STATUS(made, 0);
  CHECK(made.out == "true\nunset\n");
  CHECK_LACKS(made.err, "cordon: refused");
  CHECK_LACKS(made.err, "/.git: ");
  const Result changed = project.run({"--read", project.outside, "--env", "OUT"},
                                     R"(git -c protocol.file.allow=always submodule -q add $OUT/up.git two
    git -C two config core.fsmonitor x || git -C two config core.worktree $OUT || echo refused)");
  CHECK(changed.out == "refused\n");
  CHECK_STATUS(project.bare("git -C inner status -s && git -C two status -s"), 0);
}

TEST_CASE("the hooks of a new worktree are named, and a made-up worktree gives no way to remove a protected file",
          "[user-only]") {
  const Project project;
  project.write("tools/hooks/pre-commit", "", 0755);
  project.write(".claude/settings.json", "{}");
  CHECK_STATUS(project.bare("git config core.hooksPath tools/hooks && git add tools && git commit -qm hooks"), 0);
  CHECK_STATUS(project.run({}, R"(set -e; git worktree add -q inner; echo x > inner/tools/hooks/post-commit
    for fake in .claude tools; do git worktree add -q --detach $TMPDIR/w$fake; cp $TMPDIR/w$fake/.git $fake
      echo $PWD/$fake/.git > .git/worktrees/w$fake/gitdir; done)"),
               0);
  CHECK(waiting(project) == "changed inner/tools/hooks/post-commit\n");
  for (const std::string fake : {".claude", "tools"})
    CHECK_HAS(project.run({}, "git worktree remove --force " + fake).err, "Permission denied");
  CHECK((project.has(".claude/settings.json") && project.has("tools/hooks/pre-commit")));
}

TEST_CASE("git worktree add and remove work, or change nothing", "[user-only]") {
  const Project project;
  CHECK_STATUS(project.bare("git worktree add -q ../far && git config core.hooksPath .hooks"), 0);
  CHECK_STATUS(project.run({}, "git worktree add -q near"), 0);
  project.write("near/.hooks/pre-commit", "", 0755);
  const std::string state = "git branch; git worktree list; ls .git/worktrees/* ..";
  const std::string before = project.bare(state).out;
  for (const char* command :
       {"git worktree add ../x", "cd src; git worktree add -b y ../../y", "git worktree remove ../far"}) {
    const Result result = project.run({"--read", project.home + "/far"}, command);
    CHECK(result.status != 0);
    CHECK_HAS(result.err, "outside the writable paths");
    CHECK(project.bare(state).out == before);
  }
  CHECK_STATUS(project.run({}, "git worktree remove --force near"), 0);
  CHECK_FALSE((project.has("near") || project.has(".git/worktrees/near")));
  CHECK_STATUS(project.run({"--allow", project.home + "/far"}, "cd src; git worktree add -q ../../far/z"), 0);
  CHECK_STATUS(project.bare("rm -r ../far"), 0);
  CHECK_STATUS(project.run({}, "git worktree prune && test ! -e .git/worktrees/far"), 0);
}

}  // namespace cordon::test
