#include "tests/support/attempts.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/path.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

void check_outcomes(const World& world, Strings argv, const Strings& statements, const std::string& expected,
                    const std::string& setup) {
  need_program("python3");
  argv.insert(argv.end(), {"python3", "-Bc", python_prelude() + setup + "\nfor each in sys.argv[1:]: attempt(each)"});
  argv.insert(argv.end(), statements.begin(), statements.end());
  const Result result = world.execute(argv);
  const Strings outcomes = split(result.out, '\n');
  INFO(result);
  REQUIRE(outcomes.size() == statements.size());
  for (std::size_t i = 0; i < statements.size(); ++i) {
    INFO(statements[i]);
    CHECK(outcomes[i] == expected);
  }
}

}  // namespace

void check_attempts(const World& world, const Strings& flags, const Strings& statements, const std::string& expected,
                    const std::string& setup) {
  check_outcomes(world, run_argv(flags, {}), statements, expected, setup);
}

void check_bare_attempts(const World& world, const Strings& statements, const std::string& expected,
                         const std::string& setup) {
  check_outcomes(world, {}, statements, expected, setup);
}

std::string snapshot(const std::string& path) {
  const auto status = link_status_of(path);
  if (!status) return path + " is missing\n";
  std::string text = fmt::format("{} {:o} {} {} {}.{} {}\n", path, status->st_mode, status->st_uid, status->st_ino,
                                 status->st_ctim.tv_sec, status->st_ctim.tv_nsec,
                                 S_ISREG(status->st_mode) ? try_read_file(path, 1 << 20).value_or("") : "");
  Strings names = S_ISDIR(status->st_mode) ? list_directory(path) : Strings{};
  std::ranges::sort(names);
  for (const std::string& name : names) text += snapshot(join_path(path, name));
  return text;
}

int landlock_abi(const World& world) {
  const std::string text = world.cordon({"run", "--dry-run", "true"}).out;
  return std::stoi(text.substr(text.find("Landlock ABI ") + 13));
}

Helper start_python(const World& world, const std::string& code) {
  Helper helper{world.start({need_program("python3"), "-uBc", python_prelude() + code})};
  helper.first_line = helper.process->read_line();
  return helper;
}

}  // namespace cordon::test
