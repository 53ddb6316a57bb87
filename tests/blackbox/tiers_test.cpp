#include <csignal>

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "policy/rules/waivers.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

// Leaves on PATH only cordon and the named programs, so that no other container runtime is ever asked anything.
void narrow_path(World& world, const Strings& programs) {
  const std::string directory = world.outside + "/bin";
  make_directories(directory, 0755);
  for (const std::string& name : programs)
    REQUIRE(::symlink(need_program(name).c_str(), join_path(directory, name).c_str()) == 0);
  world.environment["PATH"] = std::string(parent_path(cordon_path())) + ":" + directory;
}

Json query(const World& world, const Strings& arguments, int status = 0) {
  const Result result = world.cordon(arguments);
  CHECK_STATUS(result, status);
  return Json::parse(result.out);
}

Strings worktrees(const World& world) {
  Strings paths = list_directory(world.home + "/.local/share/cordon/worktrees");
  for (std::string& path : paths) path.insert(0, world.home + "/.local/share/cordon/worktrees/");
  return paths;
}

// A real podman with a store of its own, and an image made of busybox and the host's git.
struct PodmanWorld : World {
  PodmanWorld() {
    make_directories(root + "/x");
    environment["XDG_RUNTIME_DIR"] = root + "/x";
    for (const char* program : {"podman", "runc", "busybox", "git"}) need_program(program);
    environment["CONTAINERS_CONF"] = write(root + "/containers.conf", R"([containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
events_logger = "none"
cgroup_manager = "cgroupfs"
tmp_dir = ")" + root + "/t\"\n");
    environment["CONTAINERS_STORAGE_CONF"] =
        write(root + "/storage.conf", "[storage]\ndriver = \"vfs\"\nrootless_storage_path = \"" + root +
                                          "/g\"\ngraphroot = \"" + root + "/g\"\nrunroot = \"" + root + "/r\"\n");
    const Result made = bare(R"(set -e; cd ../..; mkdir -p image/bin; cp $(command -v busybox) image/bin
      for name in sh cat ls env sleep mv mkdir grep; do ln -s busybox image/bin/$name; done
      cp --parents -L /usr/bin/git $(ldd /usr/bin/git /bin/busybox | grep -o '/[^ ]*\.so[^ ]*') image
      tar --owner 0 --group 0 -C image -c . | podman import -q --change 'ENTRYPOINT ["env", "ENTERED=unasked"]' - localhost/test:1; podman run --rm --network none localhost/test:1 ls)");
    if (made.status != 0) {
      stop();
      skip("podman cannot run a container here: " + made.err);
    }
    configure("");
  }

  ~PodmanWorld() { stop(); }

  // Ends the process in which rootless podman keeps its namespace.
  void stop() const { bare("podman system migrate"); }

  void configure(const std::string& more) const {
    write(home + "/.config/cordon/config.json",
          R"({"isolation": {"tier": "container", "container": {"runtime": "podman", "image": "localhost/test:1", )" +
              more + "}}}");
  }
};

}  // namespace

TEST_CASE("a worktree with work in it is kept and an unchanged one is removed") {
  const World world;
  world.init_git();
  const Result idle = world.run({"--worktree"}, "cat README && git status --short");
  CHECK_STATUS(idle, 0);
  CHECK(idle.out == "hello\n");
  CHECK(worktrees(world).empty());
  CHECK(world.bare("git branch --list 'cordon/*'").out.empty());

  const Result busy =
      world.run({"--worktree"}, "echo new > README && git commit -qam work && git branch --show-current");
  CHECK_STATUS(busy, 0);
  CHECK_HAS(busy.err, "on the branch " + busy.out);
  CHECK(world.bare("git show " + std::string(trim(busy.out)) + ":README").out == "new\n");
  CHECK(world.read("README") == "hello\n");
  CHECK(worktrees(world).size() == 1);
  CHECK_HAS(world.run({"--worktree"}, "git checkout -qb feature && touch new").err, "on the branch feature\n");
  CHECK_STATUS(world.run({"--worktree", "--detached", "--silent", "--name", "away"}, "touch new"), 0);
  CHECK(eventually([&] { return contains(world.cordon({"logs", "away"}).out, "on the branch cordon/"); }));
}

TEST_CASE("parallel runs cannot disturb each other or the main checkout") {
  const World world;
  world.init_git();
  const auto first = world.start(run_argv({"--worktree"}, {"sh", "-c", R"(echo ready; read other
    git_dir=$(git rev-parse --git-common-dir)
    for file in "$other/README" "$git_dir/worktrees/${other##*/}/HEAD" "$git_dir/../README" "$git_dir/HEAD" "$git_dir/index"; do
      (echo spoilt > "$file") 2>&1 | grep -c 'Permission denied'
    done
    echo first > README && git commit -qam first && git gc -q)"}));
  first->expect("ready\n");
  const auto second =
      world.start(run_argv({"--worktree"}, {"sh", "-c", "pwd; read go; git status --short; cat README"}));
  const std::string other = second->read_line();
  first->send(other + "\n");
  const Result result = first->wait();
  CHECK_STATUS(result, 0);
  CHECK(result.out == "ready\n1\n1\n1\n1\n1\n");
  CHECK(second->wait().out == other + "\nhello\n");
  CHECK(world.bare("git status --short && git branch --show-current").out == "main\n");
}

TEST_CASE("rules and the subdirectory follow the run into its worktree") {
  World world;
  world.write("app/secret", "s3cret");
  world.write("app/fixed", "fixed");
  world.init_git();
  world.workspace += "/app";
  const std::string script = "basename $PWD; cat secret; echo x > fixed; cat fixed";
  CHECK(world.run({"--worktree", "--deny", "secret", "--protect", "fixed"}, script).out == "app\nfixed");
  CHECK(world.run({"--worktree"}, script).out == "app\ns3cretx\n");
}

TEST_CASE("the worktree tier says that it is not a sandbox and keeps no rule") {
  const World world;
  CHECK_HAS(world.run({"--tier", "worktree"}, "true").err, "isolation-worktree-unavailable");
  CHECK_STATUS(world.bare("git init -q"), 0);
  CHECK_HAS(world.run({"--tier", "worktree"}, "true").err, "no commit");
  world.init_git();
  const std::string script = "touch " + world.outside + "/ran";
  for (const Strings& flags : std::vector<Strings>{{"--tier", "worktree", "--mode", "read_only"},
                                                   {"--tier", "worktree", "--deny", "README"},
                                                   {"--tier", "direct", "--block-net"},
                                                   {"--tier", "sandbox", "--mode", "danger_full_access"}}) {
    CHECK_STATUS(world.run(flags, script), 125);
  }
  CHECK_FALSE(world.has(world.outside + "/ran"));
  const Result result = world.run({"--tier", "worktree", "--deny", "README", "--waive", "hide"}, script);
  CHECK_HAS(result.err, "not a sandbox");
  CHECK(world.has(world.outside + "/ran"));
  CHECK(worktrees(world).empty());
}

TEST_CASE("without a runtime every verb refuses and nothing falls back") {
  World world;
  world.init_git();
  narrow_path(world, {"git", "touch"});
  const auto all_refuse = [&](const std::string& reason) {
    for (Strings verb : std::vector<Strings>{
             {"run"}, {"isolation", "wrap"}, {"isolation", "status"}, {"isolation", "probe"}, {"policy", "resolve"}}) {
      const bool takes_command = verb.back() == "run" || verb.back() == "wrap";
      verb.insert(verb.end(), {"--tier", "container"});
      if (takes_command) verb.insert(verb.end(), {"touch", "ran"});
      const Result result = world.cordon(verb);
      CHECK_STATUS(result, 125);
      CHECK_HAS(result.err, "[isolation-container-unavailable]: " + reason);
    }
    CHECK(query(world, {"isolation", "probe", "--tier", "container", "--json"}, 125)["reason"] == reason);
  };
  all_refuse("runtime-not-installed");
  world.write("bin/podman", "#!/bin/sh\ntouch " + world.workspace + "/ran\n", 0755);
  world.environment["PATH"] += ":" + world.workspace + "/bin";
  all_refuse("runtime-not-trusted");
  world.write(world.outside + "/bin/podman", "#!/bin/sh\necho no store >&2; exit 1\n", 0755);
  all_refuse("runtime-not-usable");
  CHECK_FALSE(world.has("ran"));
  CHECK(worktrees(world).empty());
  CHECK(query(world, {"isolation", "describe", "container", "--json"})["isolates_rights"] == true);

  world.write(world.outside + "/bin/docker", "#!/bin/sh\necho '[name=rootless]'\n", 0755);
  world.environment["TOKEN"] = "hunter2";
  const Json wrapped =
      query(world, {"isolation", "wrap", "--tier", "container", "--env", "TOKEN", "--json", "npm", "-v"});
  CHECK(wrapped["wrapped"] == true);
  CHECK_HAS(join(wrapped["argv"], " "), "--user 0:0");
  CHECK(join(wrapped["argv"], " ").ends_with("-e TOKEN --entrypoint= node:22-bookworm-slim npm -v"));
}

TEST_CASE("wrap runs nothing and what it prints confines") {
  const World world;
  const std::string secret = world.write(world.outside + "/secret", "s3cret");
  const std::string shared = world.write(world.outside + "/shared", "shared");
  const std::string script = "touch ran; cat " + secret + " " + shared;
  const Json wrapped = query(world, {"isolation", "wrap", "--json", "--read-file", shared, "--", "sh", "-c", script});
  CHECK(wrapped["wrapped"] == true);
  CHECK_FALSE(world.has("ran"));
  CHECK(world.execute(wrapped["argv"]).out == "shared");
  for (const char* tier : {"direct", "worktree"}) {
    const Json bare = query(world, {"isolation", "wrap", "--json", "--tier", tier, "--", "not-installed", "--json"});
    CHECK(bare["wrapped"] == false);
    CHECK(bare["argv"] == Strings{"not-installed", "--json"});
  }
}

TEST_CASE("status and resolve say what is in force and why", "[user-only]") {
  const World world;
  const Json status = query(world, {"isolation", "status", "--json"});
  CHECK(status["tier"] == "sandbox");
  CHECK(status["isolates_versions"] == false);
  CHECK(status["guarantees"].size() == kGuarantees.size());
  for (const Json& guarantee : status["guarantees"]) CHECK(guarantee["standing"] == "enforced");

  const Json usual = query(world, {"policy", "resolve", "--json", "--session-id", "nightly"});
  CHECK(usual["mode_source"] == "default");
  CHECK(usual["session_id"] == "nightly");
  CHECK(usual["workspace_root"] == world.workspace);
  CHECK(usual["writable_roots"][0] == world.workspace);
  world.write(world.home + "/.config/cordon/config.json", R"({"sandbox_mode": "read_only"})");
  const Json configured = query(world, {"policy", "resolve", "--json"});
  CHECK(configured["mode_source"] == "config.json");
  CHECK(configured["writable_roots"].empty());
  CHECK(query(world, {"policy", "resolve", "--json", "--mode", "danger_full_access"})["tier"] == "direct");
  CHECK(query(world, {"policy", "modes", "--json"})[0]["name"] == "read_only");
}

TEST_CASE("doctor tests each guarantee and names a remedy for a host that lacks one", "[guarantee]") {
  World world;
  narrow_path(world, {});
  const Json fit = query(world, {"doctor", "--json"});
  CHECK(fit["guarantees"].size() == kGuarantees.size());
  for (const Json& guarantee : fit["guarantees"])
    CHECK_HAS(guarantee["detail"].dump() + guarantee["ok"].dump(), "true");
  world.environment["CORDON_MAX_LANDLOCK_ABI"] = "0";
  const Json unfit = query(world, {"doctor", "--json"}, 1);
  CHECK(unfit["guarantees"][0]["ok"] == false);
  CHECK_HAS(unfit["guarantees"][0]["remedy"].dump(), "5.19");
}

TEST_CASE("a real container writes only the project and is recorded") {
  PodmanWorld world;
  world.environment.insert({{"TOKEN", "hunter2"}, {"OTHER", "unasked"}, {"http_proxy", "http://unasked.test"}});
  world.write("keys/id", "s3cret");
  world.write("conf/fixed", "fixed");
  world.write(world.outside + "/data", "data");
  world.configure(R"("mounts": [{"source": ")" + world.outside + R"(", "target": "/data"}])");
  const Result result = world.run({"--env", "TOKEN", "--deny", "keys", "--protect", "conf/fixed"}, R"(exec 2>&1
    echo made > made; echo temp > /tmp/temp; cat /data/data; env; ls /sys/class/net; grep -E 'CapEff|NoNewPrivs' /proc/self/status
    cat keys/id; echo x > /data/data; echo x > /bin/new; echo x > conf/fixed; mv conf moved; echo {} > .mcp.json; exit 7)");
  CHECK_STATUS(result, 7);
  for (const char* piece : {"data", "TOKEN=hunter2", "\nlo\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n",
                            "/data/data: Read-only", "/bin/new: Read-only", "conf/fixed: Read-only", "busy"}) {
    CHECK_HAS(result.out, piece);
  }
  for (const char* piece : {"unasked", "s3cret", "/tmp/temp"}) CHECK_LACKS(result.out, piece);
  CHECK_HAS(result.err, "the container created " + world.workspace + "/.mcp.json");
  CHECK(world.read("made") == "made\n");
  CHECK(world.read("conf/fixed") == "fixed");
  CHECK(world.read(world.outside + "/data") == "data");
  CHECK_STATUS(world.cordon({"audit", "verify", "--last"}), 0);
  CHECK_HAS(world.cordon({"audit", "show", "--last", "--json"}).out, "localhost/test:1");
  CHECK_HAS(world.run({"--mode", "read_only"}, "echo changed > made").err, "Read-only");
  CHECK(world.read("made") == "made\n");

  const auto running = world.start(run_argv({}, {"sh", "-c", "trap 'exit 9' TERM; echo up; sleep 100 & wait"}));
  running->expect("up");
  running->kill(SIGTERM);
  CHECK_STATUS(running->wait(), 9);
  CHECK(world.bare("podman ps -aq").out.empty());
}

TEST_CASE("the keys that detach from a container reach the command instead", "[user-only]") {
  const PodmanWorld world;
  const auto run = world.start_on_terminal(run_argv({}, {"sh", "-c", "echo up; read line; echo got-${#line}; exit 5"}));
  run->expect("up");
  run->send("\x10\x11x\n");
  run->expect("got-");
  CHECK_STATUS(run->wait(), 5);
  CHECK(world.bare("podman ps -aq").out.empty());
}

TEST_CASE("a real container commits on its own branch and cannot plant anything in git") {
  const PodmanWorld world;
  world.init_git();
  const std::string config = world.read(".git/config");
  const Result result = world.run({}, R"(dir=$(git rev-parse --git-common-dir); git branch --show-current
    git config --global user.name Me; git config --global user.email me@example.test
    echo new > README && git commit -qam work && git rebase -qf main && git branch spare && git branch -qD spare || exit
    for file in .git $dir/hooks/pre-commit $dir/config $dir/HEAD $(git rev-parse --git-dir)/commondir $dir/commondir; do echo x > $file; done)");
  CHECK_STATUS(result, 0);
  CHECK_LACKS(result.err, "packed-refs");
  CHECK_HAS(result.err, "hooks/pre-commit: Read-only");
  CHECK(world.bare("git show " + std::string(trim(result.out)) + ":README").out == "new\n");
  CHECK(world.read("README") == "hello\n");
  CHECK(world.read(".git/config") == config);
  CHECK_FALSE(world.has(".git/hooks/pre-commit"));
  CHECK_FALSE(world.has(".git/commondir"));
  CHECK_STATUS(world.bare("git status && git -C " + worktrees(world).at(0) + " status"), 0);
  CHECK_STATUS(world.run({}, "git status"), 0);
  CHECK(worktrees(world).size() == 1);
}

TEST_CASE("a writable mount of the project is the worktree's copy, unless only the project has it") {
  const PodmanWorld world;
  world.init_git();
  world.write("untracked/keep", "");
  world.configure(R"("mounts": [{"source": "$WORKDIR", "target": "/work", "writable": true},
                                {"source": "untracked", "target": "/out", "writable": true}])");
  CHECK_HAS(world.run({}, "echo new > /work/README; echo made > /out/made; echo x > /work/.git").err, "Read-only");
  CHECK(world.read("README") == "hello\n");
  CHECK(world.read(worktrees(world).at(0) + "/README") == "new\n");
  CHECK(world.read("untracked/made") == "made\n");
}

TEST_CASE("a limit that the runtime would ignore is refused unless waived", "[user-only]") {
  World world;
  narrow_path(world, {});
  world.write("p.json", R"({"isolation": {"tier": "container", "container": {"memory": "2GiB"}}})");
  const auto wrap = [&](const std::string& controllers, const std::string& waiver) {
    world.write(world.outside + "/bin/podman", "#!/bin/sh\necho true 2 limits: " + controllers + "\n", 0755);
    return world.cordon({"isolation", "wrap", "--profile", "./p.json", "--waive", waiver, "true"});
  };
  CHECK_HAS(wrap("cpu pids", "hide").err, "runtime-cannot-limit");
  CHECK_HAS(wrap("cpu pids", "limits").out, "--memory 2GiB");
  CHECK_HAS(wrap("cpu memory", "hide").out, "--memory 2GiB");
}

TEST_CASE("in the container tier why answers from the mounts", "[user-only]") {
  const World world;
  world.write("secret", "");
  world.write("p.json", R"({"isolation": {"tier": "container"}, "network": {"block": false},
    "filesystem": {"read": [")" +
                            world.outside + R"("], "deny": ["secret"], "protect": ["p.json"]}})");
  const auto rule = [&](Strings question) {
    question.insert(question.begin(), {"why", "--json", "--profile", "./p.json"});
    return query(world, question)["rule"];
  };
  CHECK(rule({"--path", "new", "--op", "write"}) == "mounted");
  CHECK(rule({"--path", "p.json"}) == "mounted");
  CHECK(rule({"--path", "p.json", "--op", "write"}) == "read-only-mount");
  CHECK(rule({"--path", "secret"}) == "hidden");
  CHECK(rule({"--path", world.outside}) == "not-mounted");
  CHECK(rule({"--host", "api.test"}) == "network-off");
}

}  // namespace cordon::test
