#include "tests/support/world.h"

namespace cordon::test {

TEST_CASE("a masked file is read without its secrets, and cannot change", "[guarantee]") {
  const World world;
  const std::string text = "PORT=3000\nAPI_KEY=hunter2\n";
  world.write("web/.env", text);
  world.write("web/key.pem", "hunter2");
  world.write("web/broken.json", "{\"a\": hunter2");
  CHECK_STATUS(world.bare("ln web/.env linked && ln -s web/.env pointer"), 0);
  const Strings flags{"--mask", "**/.env", "--mask", "*.pem", "--mask", "web/broken.json"};
  const std::string copy = "PORT=3000\nAPI_KEY=masked-by-cordon-not-the-real-secret\n";
  CHECK(world.run(flags, "cat web/.env pointer").out == copy + copy);
  CHECK(world.run({}, "cat web/.env").out == text);

  const Result result = world.python(flags, R"py(
import errno, os
for attempt in ["open('web/.env', 'a')", "open('web/.env', 'r+')", "os.open('web/.env', os.O_TRUNC)",
                "os.rename('web/.env', 'a')", "os.link('web/.env', 'b')", "os.rename('web', 'c')", "os.unlink('web/.env')",
                "open('linked')", "open('web/key.pem')", "open('web/broken.json')", "open('.env', 'w')",
                "open('/proc/self/fd/%d' % os.open('web/.env', os.O_PATH), 'w')"]:
    try:
        eval(attempt)
        print(attempt)
    except OSError as error:
        if error.errno != errno.EACCES: print(attempt, error)
print('done')
)py");
  CHECK(result.out == "done\n");
  CHECK(world.read("web/.env") == text);
  CHECK_HAS(result.err, "key.pem cannot be masked, so it is hidden");
  CHECK_HAS(result.err, "line 1 cannot be read as JSON");
}

TEST_CASE("git cannot commit a masked copy in place of the file") {
  const World world;
  world.init_git();
  world.write("app.yml", "password: changeme\n");
  CHECK_STATUS(world.bare("git add app.yml && git commit -qm one"), 0);
  world.write("app.yml", "password: hunter2\ndebug: true\n");
  const Result masked = world.run({"--mask", "app.yml"}, "git commit -qam two || echo refused");
  CHECK(masked.out == "refused\n");
  CHECK_HAS(masked.err, "Permission denied");
  CHECK(world.bare("git show HEAD:app.yml").out == "password: changeme\n");
  CHECK_STATUS(world.run({}, "git commit -qam two"), 0);
}

TEST_CASE("a mask grants nothing, yields to deny, and follows the file") {
  const World world;
  const std::string outer = world.write(world.outside + "/app.toml", "token = 'hunter2'\n");
  CHECK_STATUS(world.run({"--mask", outer}, "cat " + outer), 1);
  CHECK_STATUS(world.run({"--mask", outer, "--read", world.outside, "--deny", outer}, "cat " + outer), 1);
  CHECK_HAS(world.run({"--mask", outer, "--read", world.outside}, "cat " + outer).out, "token = \"masked-");
  CHECK_HAS(world.run({"--mask", outer, "--read-file", outer}, "cat " + outer).out, "token = \"masked-");
  CHECK_HAS(world.cordon({"why", "--mask", outer, "--read", world.outside, "--path", outer, "--op", "read"}).out,
            "allowed: read");

  const auto run = world.start(run_argv({"--mask", ".env"}, {"sh", "-c", "echo ready; read line; cat .env"}));
  run->expect("ready\n");
  world.write(".env", "NEW=value\nSECRET=hunter2\n");
  CHECK_HAS(run->wait().out, "NEW=value\nSECRET=masked-");
}

TEST_CASE("a masked value is judged by the name beside it") {
  const World world;
  world.write("pod.yaml", "env:\n- name: DB_PASSWORD\n  value: hunter2\n- name: MODE\n  value: fast\n");
  const std::string copy = world.run({"--mask", "pod.yaml"}, "cat pod.yaml").out;
  CHECK_HAS(copy, "value: fast");
  CHECK(!contains(copy, "hunter2"));
}

TEST_CASE("a rule for one file tells of its namesakes", "[user-only]") {
  const World world;
  world.write("packages/web/.env", "A=1\n");
  CHECK_HAS(world.run({"--deny", ".env"}, "true").err, "packages/web/.env stays readable; '**/.env' covers");
  CHECK(!contains(world.run({"--deny", "**/.env"}, "true").err, "stays readable"));
}

TEST_CASE("a tool's config is a copy that cannot change, and a run cannot plant one", "[guarantee]") {
  World world;
  const std::string text = "ignore-scripts=true\nproxy=http://a.test\nmy-secret=hunter2\n";
  const std::string npmrc = world.write(world.home + "/.npmrc", text);
  const Result result =
      world.run({"--allow", world.home}, "cat ~/.npmrc; echo x >> ~/.npmrc || mkdir -p ~/.pip; : > ~/.pip/pip.conf");
  CHECK(result.out == "ignore-scripts=true\nmy-secret=masked-by-cordon-not-the-real-secret\n");
  CHECK_HAS(result.err, "left out of ~/.npmrc");
  CHECK(world.read(npmrc) == text);
  CHECK_HAS(world.run({"--dry-run"}, "true").out, "copy      ~/.npmrc");
  CHECK_HAS(world.run({"--watch", "writes"}, "true").err, "the settings in ~/.npmrc do not apply");
  CHECK(!world.has(world.home + "/.pip/pip.conf"));
  CHECK(world.run({"--read-file", npmrc, "--bypass-protection", npmrc}, "cat ~/.npmrc").out == text);

  const auto allows_registry = [&](const std::string& config) {
    world.environment["NPM_CONFIG_USERCONFIG"] = world.write(config, "registry=https://npm.corp.test/\n");
    return world.cordon({"why", "-p", "node-dev", "--host", "npm.corp.test"}).out.starts_with("allowed");
  };
  CHECK(allows_registry(world.outside + "/npmrc"));
  CHECK(!allows_registry("npmrc"));
}

TEST_CASE("a config that cannot be parsed is hidden, and the notice names its line", "[user-only]") {
  const World world;
  world.write(world.home + "/.cargo/config.toml", "[registries.a]\ntoken = hunter2\n");
  const Result result = world.run({}, "cat ~/.cargo/config.toml");
  CHECK_STATUS(result, 1);
  CHECK_HAS(result.err, "line 2 cannot be read as TOML");
  CHECK(!contains(result.out + result.err, "hunter2"));
}

TEST_CASE("a password in a comment of a readable config stays outside", "[user-only]") {
  const World world;
  world.write(world.home + "/.gradle/init.gradle", "// password 'hunter2'\nprintln 'x'\n");
  CHECK(world.run({"--read", world.home}, "cat ~/.gradle/init.gradle").out == "\nprintln 'x'\n");
}

TEST_CASE("links in the workspace's cache are never made through a symlink", "[user-only]") {
  const World world;
  world.write(world.home + "/.cargo/credentials.toml", "[registry]\ntoken = 'hunter2'\n");
  CHECK_STATUS(world.run({}, "mktemp -p \"$XDG_CACHE_HOME\" && grep masked $CARGO_HOME/credentials.toml"), 0);
  CHECK_STATUS(world.run({}, "rm -r $CARGO_HOME && ln -s " + world.outside + " $CARGO_HOME"), 0);
  CHECK_STATUS(world.run({}, "true"), 0);
  CHECK(list_directory(world.outside).empty());
}

TEST_CASE("editing an installed package leaves the host's store alone") {
  const World world;
  const std::string stored = world.write(world.home + "/store/file", "one\n", 0755);
  CHECK_STATUS(world.bare("mkdir node_modules && ln ~/store/file node_modules/a"), 0);
  CHECK_STATUS(world.run({}, "echo two >> node_modules/a && test -x node_modules/a"), 0);
  CHECK(world.read("node_modules/a") == "one\ntwo\n");
  CHECK(world.read(stored) == "one\n");
}

TEST_CASE("the shared-caches profile uses the host's caches, and a failure suggests it", "[user-only]") {
  World world;
  make_directories(world.home + "/.npm");
  CHECK_STATUS(world.run({"-p", "shared-caches"}, "touch $npm_config_cache/made"), 0);
  CHECK(world.has(world.home + "/.npm/made"));
  CHECK_HAS(world.execute(run_argv({}, {world.write("npm", "#!/bin/sh\nexit 1\n", 0755)})).err, "-p shared-caches");
}

TEST_CASE("a step of GitHub Actions writes its outputs, and nothing that later steps run") {
  World world;
  for (const char* name : {"OUTPUT", "STEP_SUMMARY", "ENV", "PATH", "EVENT_PATH"})
    world.environment[std::string("GITHUB_") + name] = world.write(world.outside + "/" + name, "{}\n");
  const Result result = world.run({"-p", "github-actions"}, R"(cat "$GITHUB_EVENT_PATH"
    for file in "$GITHUB_OUTPUT" "$GITHUB_STEP_SUMMARY" "$GITHUB_ENV" "$GITHUB_PATH"; do echo a=1 >> "$file"; done)");
  CHECK(result.out == "{}\n");
  for (const char* name : {"OUTPUT", "STEP_SUMMARY"}) CHECK(world.read(world.outside + "/" + name) == "{}\na=1\n");
  for (const char* name : {"ENV", "PATH"}) CHECK(world.read(world.outside + "/" + name) == "{}\n");
}

}  // namespace cordon::test
