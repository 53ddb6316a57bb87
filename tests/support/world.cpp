#include "tests/support/world.h"

#include <seccomp.h>

#include "base/path.h"
#include "base/random.h"

namespace cordon::test {
namespace {

std::string imitated_host() {
  const char* host = std::getenv("CORDON_TEST_HOST");
  return host == nullptr ? "" : host;
}

// What Docker's default filter refuses.
void imitate_container() {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (const int call : {SCMP_SYS(pidfd_getfd), SCMP_SYS(kcmp), SCMP_SYS(unshare), SCMP_SYS(setns), SCMP_SYS(mount)}) {
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0);
  }
  seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  if (seccomp_load(filter) != 0) ::_exit(122);
}

}  // namespace

World::World()
    : root(stage_dir() + "/" + random_hex(2)),
      home(root + "/home"),
      workspace(home + "/project"),
      outside(root + "/outside"),
      state(home + "/.local/state/cordon") {
  make_directories(workspace, 0755);
  make_directories(outside, 0755);
  environment = {{"HOME", home}, {"PATH", stage_dir() + "/bin:/usr/bin:/bin"}, {"LANG", "C.UTF-8"}, {"TERM", "dumb"}};
  // The tools must not read this machine's own config.
  environment.insert({{"GIT_CONFIG_NOSYSTEM", "1"},
                      {"GIT_ATTR_NOSYSTEM", "1"},
                      {"INPUTRC", "/dev/null"},
                      {"NPM_CONFIG_GLOBALCONFIG", "/dev/null"}});
  if (imitated_host().starts_with("abi")) environment["CORDON_MAX_LANDLOCK_ABI"] = imitated_host().substr(3);
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name)) environment[name] = value;
  }
}

World::~World() {
  remove_tree(root);
}

Launch World::launch(const Strings& argv) const {
  Launch result{.argv = argv, .environment = environment, .cwd = workspace};
  if (imitated_host() == "container") result.before_exec = imitate_container;
  return result;
}

Result World::execute(const Strings& argv) const {
  return Process(launch(argv)).wait();
}

Result World::bare(const std::string& script) const {
  return execute({"sh", "-c", script});
}

Result World::cordon(const Strings& arguments) const {
  Strings argv = arguments;
  argv.insert(argv.begin(), "cordon");
  return execute(argv);
}

Result World::run(const Strings& flags, const std::string& script) const {
  return execute(run_argv(flags, {"sh", "-c", script}));
}

Result World::python(const Strings& flags, const std::string& code) const {
  need_program("python3");
  return execute(run_argv(flags, {"python3", "-c", code}));
}

std::unique_ptr<Process> World::start(const Strings& argv) const {
  return std::make_unique<Process>(launch(argv));
}

std::unique_ptr<Process> World::start_on_terminal(const Strings& argv) const {
  Launch on_terminal = launch(argv);
  on_terminal.terminal = true;
  return std::make_unique<Process>(on_terminal);
}

std::string World::write(const std::string& path, const std::string& content, mode_t mode) const {
  std::string full = join_path(workspace, path);
  make_directories(std::string(parent_path(full)), 0755);
  replace_file(full, content, mode);
  return full;
}

std::string World::read(const std::string& path) const {
  return read_file(join_path(workspace, path), std::size_t{1} << 30);
}

bool World::has(const std::string& path) const {
  return exists(join_path(workspace, path));
}

void World::init_git() const {
  need_program("git");
  write(home + "/.gitconfig", "[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n");
  CHECK_STATUS(bare("git init -q . && echo hello > README && git add -A && git commit -qm first"), 0);
}

Strings run_argv(const Strings& flags, const Strings& command) {
  Strings argv{"cordon", "run"};
  argv.insert(argv.end(), flags.begin(), flags.end());
  argv.emplace_back("--");
  argv.insert(argv.end(), command.begin(), command.end());
  return argv;
}

}  // namespace cordon::test
