#include "tests/support/stage.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <iostream>
#include <utility>

#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "tests/support/process.h"

namespace cordon::test {
namespace {

namespace fs = std::filesystem;

constexpr int kSkipped = 77;
constexpr uid_t kNobody = 65534;

std::string stage;
std::string expected_skips;  // read at the start, since the test's user may not reach the checkout

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (error || (fs::status(from).permissions() & fs::perms::others_read) == fs::perms::none) {
    fs::remove(to);
    fs::copy_file(from, to);
    fs::permissions(to, fs::perms::others_read | fs::perms::others_exec, fs::perm_options::add);
  }
}

void stage_tree(const fs::path& from, const fs::path& to) {
  if (fs::is_regular_file(from)) link_or_copy(from, to);
  if (!fs::is_directory(from)) return;
  fs::create_directories(to);
  for (const auto& entry : fs::directory_iterator(from)) stage_tree(entry.path(), to / entry.path().filename());
}

void prepare_stage() {
  std::string root = variable("CORDON_TEST_ROOT");
  if (root.empty()) root = ::geteuid() == 0 ? "/var/lib/cordon-tests" : variable("HOME") + "/.cache/cordon-tests";
  stage = canonical_path(root) + "/" + random_hex(4);
  fs::create_directories(stage + "/bin");
#ifndef CORDON_UNIT_TESTS
  stage_tree(CORDON_BUILD_DIR "/cordon", cordon_path());
  if (!variable("CORDON_TEST_PACKAGED").empty()) stage_tree(CORDON_BUILD_DIR "/packages", stage + "/packages");
#endif
  stage_tree(CORDON_BUILD_DIR "/tests/tools", stage + "/bin");
  for (const char* name : {"tests/data", "docs", "profiles", "README.md"}) {
    stage_tree(fs::path(CORDON_SOURCE_DIR) / name, source_path(name));
  }
}

bool become_nobody() {
  return ::chown(stage.c_str(), kNobody, kNobody) == 0 && ::setgroups(0, nullptr) == 0 && ::setgid(kNobody) == 0 &&
         ::setuid(kNobody) == 0 && ::prctl(PR_SET_DUMPABLE, 1) == 0;
}

bool is_too_late() {
  const auto limit = parse_unsigned(variable("CORDON_TEST_SLOW_UNTIL"));
  return !variable("CORDON_TEST_SLOW").empty() && limit && std::cmp_greater(std::time(nullptr), *limit);
}

bool is_expected_skip(const std::string& reason) {
  Environment environment{{"PATH", "/usr/bin:/bin:/usr/sbin:/sbin"}};
  for (const char* name : {"CORDON_TEST_HOST", "CORDON_TEST_SLOW_UNTIL"}) environment[name] = variable(name);
  return std::ranges::any_of(split(expected_skips, '\n'), [&](const std::string& line) {
    const std::size_t mark = line.find(" :: ");
    if (line.starts_with('#') || mark == std::string::npos || !reason.starts_with(line.substr(0, mark))) return false;
    return Process({.argv = {"sh", "-c", line.substr(mark + 4)}, .environment = environment, .cwd = "/"})
               .wait()
               .status == 0;
  });
}

}  // namespace

int run_staged(const std::function<int()>& tests) {
  const std::string user = variable("CORDON_TEST_AS");
  expected_skips = read_file(CORDON_SOURCE_DIR "/tests/expected-skips.txt", 1 << 20);
  if (is_too_late()) skip("no time is left for slow tests");
  if (user == "root" && ::geteuid() != 0) skip("this case runs as root");
  ::umask(022);
  prepare_stage();
  const pid_t pid = ::fork();
  if (pid == 0) {
    if (::chdir(stage.c_str()) != 0 || (user == "user" && ::geteuid() == 0 && !become_nobody())) return 1;
    std::signal(SIGPIPE, SIG_IGN);
    return tests();
  }
  int status = 0;
  ::waitpid(pid, &status, 0);
  remove_tree(stage);
  return pid < 0 ? 1 : exit_status_of(status);
}

const std::string& stage_dir() {
  return stage;
}

std::string cordon_path() {
  return tool_path("cordon");
}

std::string tool_path(const std::string& name) {
  return stage + "/bin/" + name;
}

std::string source_path(const std::string& relative) {
  return stage + "/source/" + relative;
}

std::string agents_bin_dir() {
  return std::string(parent_path(stage)) + "/agents/node_modules/.bin";
}

void skip(const std::string& reason) {
  if (!variable("CORDON_TEST_STRICT").empty() && !is_expected_skip(reason)) {
    std::cout << "FAILED: tests/expected-skips.txt does not excuse this skip here: " << reason << std::endl;
    std::_Exit(1);
  }
  std::cout << "SKIPPED: " << reason << std::endl;
  std::_Exit(kSkipped);
}

std::string need_program(const std::string& name) {
  const std::string search = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:" + agents_bin_dir();
  const auto path = find_trusted_program(name, search, [](const std::string&) { return false; });
  if (!path) skip(name + " is not installed");
  return *path;
}

}  // namespace cordon::test
