#include <algorithm>

#include "base/error.h"
#include "policy/build/build.h"
#include "policy/profile/profile.h"
#include "tests/support/world.h"
#include "tiers/container.h"

namespace cordon::test {
namespace {

struct Machine : World {
  HostEnv host{.variables = environment, .cwd = workspace, .home = home, .uid = 1000};

  // The runtime's command line, or the error's code. `more` holds further members of the profile.
  std::string line(const std::string& container, const std::string& more = "") const {
    const std::string text = R"({"isolation": {"tier": "container", "container": {)" + container + "}}," + more + "}";
    try {
      const Settings settings = load_settings(host, write(outside + "/p.json", text), "");
      const Policy policy = build_policy(settings, host, {"id", "-u"});
      const ContainerRuntime runtime{.name = "docker", .path = "/usr/bin/docker"};
      return join(container_argv(policy, plan_container(settings, policy, policy, host), runtime, {.uid = 7, .gid = 8}),
                  " ");
    } catch (const Error& error) {
      return error.code();
    }
  }

  std::string mount(const std::string& source, bool writable = false, const std::string& target = "/m") const {
    return line(R"("mounts": [{"source": ")" + source + R"(", "target": ")" + target + R"(", "writable": )" +
                (writable ? "true" : "false") + "}]");
  }

  void link(const std::string& to, const std::string& path) const { REQUIRE(::symlink(to.c_str(), path.c_str()) == 0); }
};

std::string bound(const std::string& path) {
  return "type=bind,source=" + path + ",target=" + path;
}

}  // namespace

TEST_CASE("the container's command line states every flag") {
  Machine machine;
  machine.init_git();
  machine.host.variables["API_TOKEN"] = "hunter2";
  const std::string line =
      machine.line(R"("memory": "2g", "cpus": 1.5)", R"("environment": {"forward_vars": ["API_*"]})");
  for (const char* flag : {"--network none ", "--cap-drop ALL ", "--security-opt no-new-privileges ", "--read-only ",
                           "--tmpfs /tmp:", "--user 7:8 ", "--memory 2g --memory-swap 2g ",
                           "--env=https_proxy= ", "--env=ALL_PROXY= ", "--cpus 1.5 "}) {
    CHECK_HAS(line, flag);
  }
  CHECK(line.ends_with(" -e API_TOKEN --entrypoint= node:22-bookworm-slim id -u"));
  CHECK_LACKS(line, "hunter2");
  CHECK_HAS(line, bound(machine.workspace) + " ");
  CHECK_HAS(line, bound(machine.workspace + "/.git") + " ");
  CHECK_HAS(line, bound(machine.workspace + "/.git/hooks") + ",readonly");
  CHECK_HAS(line, bound(machine.workspace + "/.git/config") + ",readonly");
  const std::string read_only = machine.line("", R"("sandbox_mode": "read_only")");
  CHECK_HAS(read_only, bound(machine.workspace) + ",readonly");
  CHECK_HAS(read_only, bound(machine.workspace + "/.git") + ",readonly");
}

TEST_CASE("an image must be pinned and no setting can pass for a flag") {
  const Machine machine;
  const auto image = [&](const std::string& name) { return machine.line(R"("image": ")" + name + '"'); };
  for (const char* name : {"node", "node:latest", "node:", "registry.test:5000/node"}) {
    CHECK(image(name) == "isolation-image-unpinned");
  }
  CHECK_HAS(image("registry.test:5000/node:22"), " registry.test:5000/node:22 id");
  CHECK_HAS(image("node@sha256:" + std::string(64, 'a')), " node@sha256:");
  for (const char* bad : {R"("image": "--privileged:1")", R"("image": "node@x")", R"("network": "container:other")",
                          R"("user": "-1")", R"("memory": "0")", R"("memory": "2 gigs")", R"("cpus": "all")"}) {
    CHECK(machine.line(bad) == "isolation-container-invalid");
  }
}

TEST_CASE("a writable mount must lie in the project once symlinks are resolved") {
  const Machine machine;
  machine.init_git();
  machine.write("cache/file", "");
  machine.write(machine.workspace + "-secrets/file", "");
  machine.link(machine.outside, machine.workspace + "/out");
  machine.link(machine.outside + "/not-yet", machine.workspace + "/dangling");
  CHECK_HAS(machine.mount("cache", true), "source=" + machine.workspace + "/cache,target=/m ");
  for (const char* source : {"../project-secrets", "out", "dangling", "cache/../../../outside"}) {
    CHECK(machine.mount(source, true) == "isolation-mount-outside-project");
  }
  CHECK(machine.mount("out") == "isolation-mount-outside-project");
  CHECK_HAS(machine.mount(machine.outside), "source=" + machine.outside + ",target=/m,readonly");
  CHECK(machine.mount(".git/hooks", true) == "isolation-mount-restricted");
  CHECK_HAS(machine.mount(".", true), "target=/m/.git/hooks,readonly");
  CHECK(machine.mount("missing") == "isolation-mount-not-found");
  CHECK(machine.line(R"("mounts": [{"source": "cache", "writable": true}])", R"("sandbox_mode": "read_only")") ==
        "isolation-mount-read-only");
}

TEST_CASE("a control surface or a directory that holds one cannot be mounted") {
  Machine machine;
  machine.write(machine.outside + "/engine/docker.sock", "");
  machine.write(machine.outside + "/deep/er/api", "");
  machine.write(machine.outside + "/plain/file", "");
  machine.host.variables["DOCKER_HOST"] = "unix://" + machine.outside + "/deep/er/api";
  machine.link("/run/podman/podman.sock", machine.outside + "/innocent");
  REQUIRE(::mknod((machine.outside + "/socket").c_str(), S_IFSOCK | 0600, 0) == 0);
  for (const char* source :
       {"/", "/proc", "/proc/1/root", "/sys/fs", "/dev", "/run", "/var/run", "/var/run/docker.sock", "~"}) {
    CHECK(machine.mount(source) == "isolation-mount-control-surface");
  }
  for (const char* name : {"/engine", "/deep", "/innocent", "/socket"}) {
    CHECK(machine.mount(machine.outside + name) == "isolation-mount-control-surface");
  }
  CHECK_HAS(machine.mount(machine.outside + "/plain"), "target=/m,readonly");
}

TEST_CASE("a path cannot inject mount options") {
  const Machine machine;
  machine.write("a,readonly=false/file", "");
  machine.write("with space/file", "");
  machine.link("a,readonly=false", machine.workspace + "/plain");
  for (const char* source : {"a,readonly=false", "plain", "a:rw", R"(a\nb)", R"(a\"b)"}) {
    CHECK(machine.mount(source) == "isolation-mount-injection");
  }
  CHECK(machine.mount("with space", false, "/m,source=/") == "isolation-mount-injection");
  for (const char* target : {"/", "relative", "/x/../proc/sys"}) {
    CHECK(machine.mount("with space", false, target) == "isolation-mount-target");
  }
  CHECK_HAS(machine.mount("with space"), "/with space,target=/m,readonly");
}

TEST_CASE("a rule that a container cannot keep needs a waiver") {
  const Machine machine;
  machine.write("conf/.env", "");
  machine.write("keys/id", "");
  machine.write(machine.home + "/.config/gh/hosts.yml", "");
  const std::string kept = machine.line("", R"("filesystem": {"deny": ["keys", "conf/.env"]})");
  CHECK_HAS(kept, "type=tmpfs,target=" + machine.workspace + "/keys,ro");
  CHECK_HAS(kept, "source=/dev/null,target=" + machine.workspace + "/conf/.env,readonly");
  CHECK_HAS(kept, bound(machine.workspace + "/conf") + " ");
  CHECK_HAS(machine.mount("~/.config"), "type=tmpfs,target=/m/gh,ro");
  CHECK(machine.mount("~/.config/gh") == "isolation-mount-restricted");

  const std::vector<Strings> cases{{"", R"("filesystem": {"deny": ["*.pem"]})", "hide"},
                                   {"", R"("filesystem": {"protect": ["not-yet"]})", "protect"},
                                   {R"("network": "bridge")", R"("network": {"allow_domain": ["a.test"]})", "egress"},
                                   {R"("network": "host")", R"("scratch": false)", "sockets"}};
  for (const Strings& test : cases) {
    CHECK(machine.line(test[0], test[1]) == "isolation-rule-unenforceable");
    CHECK_HAS(machine.line(test[0], test[1] + R"(, "waive": [")" + test[2] + R"("])"), "docker run");
  }
  CHECK(machine.line(R"("network": "bridge")", R"("network": {"block": true})") == "isolation-conflict");
  CHECK(machine.line("", R"("commands": {"deny": ["rm"]})") == "isolation-rule-unsupported");
  CHECK(machine.line("", R"("environment": {"set_vars": {"DOCKER_HOST": "x"}})") == "isolation-rule-unsupported");
}

}  // namespace cordon::test
