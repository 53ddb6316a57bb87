#include <algorithm>

#include "tests/support/live.h"
#include "tests/support/python.h"

namespace cordon::test {

TEST_CASE("a sandbox cannot make an owner's request", "[guarantee]") {
  need_program("python3");
  LiveWorld world;
  const std::string note = world.write(world.outside + "/note", "the note\n");
  const auto run =
      world.start(run_argv({"--capability-elevation"}, {"sh", "-c", R"(cat "$0" & /usr/bin/python3 -Ic "$1"; wait)",
                                                        note, python_file("requests/owners_requests.py")}));
  const std::string id = world.requests()[0]["id"];
  run->send(id + "\n");
  CHECK(trim(run->read_line()) == "refused refused refused refused answered end");
  CHECK(world.requests()[0]["id"] == id);
  CHECK_STATUS(world.cordon({"approve", id, "--yes"}), 0);
  run->expect("the note");
  CHECK_STATUS(run->wait(), 0);
}

TEST_CASE("only a confined thread reads a sandbox's request", "[guarantee]") {
  need_program("python3");
  const World world;
  const auto run = world.start(run_argv({}, {"python3", "-c", python_file("requests/unfinished_request.py")}));
  run->expect("sent");
  const std::string tasks = "/proc/" + std::to_string(run->pid()) + "/task/";
  const auto field = [&](const std::string& thread, const std::string& name) {
    const std::string status = world.read(tasks + thread + "/status");
    return split(status.substr(status.find(name + ":\t") + name.size() + 2), '\n').at(0);
  };
  const int inherited_filters = std::stoi(field(std::to_string(run->pid()), "Seccomp_filters"));
  CHECK(eventually([&] {
    return std::ranges::any_of(list_directory(tasks), [&](const std::string& thread) {
      return field(thread, "Name") == "parser" &&
             std::stoi(field(thread, "Seccomp_filters")) == inherited_filters + 1 &&
             field(thread, "NoNewPrivs") == "1" && field(thread, "CapPrm") == "0000000000000000";
    });
  }));
  run->send("\n");
  CHECK_STATUS(run->wait(), 0);
}

}  // namespace cordon::test
