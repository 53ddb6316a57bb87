#include "tests/support/live.h"
#include "tests/support/python.h"

using namespace cordon;
using namespace cordon::test;

namespace {

// Any failure but the refusal for want of a cgroup fails the test.
bool has_cgroup(const World& world) {
  const Result result = world.run({"--memory", "1G", "--max-processes", "100"}, "true");
  if (result.status == 0) return true;
  INFO(result);
  REQUIRE(result.status == 125);
  REQUIRE(contains(result.err, "limits-unavailable"));
  REQUIRE(contains(result.err, "is delegated to this user"));
  return false;
}

}  // namespace

TEST_CASE("the time limit ends every process and is named") {
  const LiveWorld world;
  CHECK_STATUS(world.run({"--timeout", "1h"}, "exit 5"), 5);
  const Result result =
      world.run({"--timeout", "2"}, "trap 'echo tidy; exit 0' TERM; setsid sleep 100 & echo $! > pid; wait");
  CHECK_STATUS(result, 124);
  CHECK(result.out == "tidy\n");
  CHECK_HAS(result.err, "ended by --timeout");
  CHECK_FALSE(is_running(std::stoi(world.read("pid"))));
  CHECK(world.events("limit").at(0)["limit"] == "timeout");
}

TEST_CASE("the time limit holds for a command that ignores it and suspends the job", "[user-only]") {
  const LiveWorld world;
  const auto run = world.start_on_terminal(run_argv(
      {"--timeout", "1s", "--silent"}, {"sh", "-c", "trap '' TERM; while :; do kill -STOP $$; sleep 0.2; done"}));
  run->expect("ended by --timeout");
  CHECK_STATUS(run->wait(), 124);
}

TEST_CASE("a limit that makes no sense is refused", "[user-only]") {
  const World world;
  for (const char* flag : {"--timeout", "--memory", "--max-processes", "--approval-timeout"}) {
    for (const char* value : {"0", "soon", "99999999999999999999"})
      CHECK_HAS(world.run({flag, value}, "touch ran").err, "[usage]");
  }
  CHECK_FALSE(world.has("ran"));
}

TEST_CASE("without a cgroup the limits are refused unless waived", "[user-only]") {
  const LiveWorld world;
  if (has_cgroup(world)) skip("a cgroup is delegated here");
  const Result refused = world.run({"--memory", "100M"}, "touch ran");
  CHECK_STATUS(refused, 125);
  CHECK_HAS(refused.err, "--scope -p Delegate=yes");
  CHECK_FALSE(world.has("ran"));
  const Result memory = world.python({"--memory", "100M", "--waive", "limits"},
                                     "bytearray(9 << 20); print('small'); bytearray(200 << 20)");
  CHECK(memory.out == "small\n");
  CHECK_HAS(memory.err, "MemoryError");
  CHECK_HAS(memory.err, "waived limits");
  CHECK(world.events("waiver").size() == 1);
  CHECK_HAS(
      world.python({"--max-processes", "10", "--waive", "limits"}, python_file("limits/fork_until_refused.py")).out,
      "refused after");
}

TEST_CASE("a cgroup limits the memory and processes of the whole run", "[vm]") {
  const LiveWorld world;
  if (!has_cgroup(world)) skip("no cgroup v2 with the memory and pids controllers is delegated");
  CHECK_STATUS(world.python({"--memory", "128M"}, "b'x' * (50 << 20)"), 0);
  // Each process stays well under the limit.
  const Result memory = world.python(
      {"--memory", "128M"}, "import os, time; os.fork(); os.fork(); held = b'x' * (50 << 20); time.sleep(100)");
  CHECK_STATUS(memory, 137);
  CHECK_HAS(memory.err, "ended by --memory");
  CHECK(world.events("limit").at(0)["limit"] == "memory");
  const Result processes = world.python({"--max-processes", "10"}, python_file("limits/fork_until_refused.py"));
  CHECK(processes.out == "refused after 9\n");
  CHECK_HAS(processes.err, "reached --max-processes");
  const std::string own = world.run({"--max-processes", "10"}, "sed -n 's/^0:://p' /proc/self/cgroup").out;
  CHECK_HAS(own, "/cordon-");
  CHECK_FALSE(exists("/sys/fs/cgroup" + std::string(trim(own))));
}
