#include "supervisor/limits.h"

#include "tests/support/catch.h"

using namespace cordon;

TEST_CASE("the cgroups of a process are found beneath their mount") {
  const std::string mounts =
      "1 0 0:1 / /proc rw - proc proc rw\n2 0 0:2 /a /sys/fs/cgroup rw shared:1 - cgroup2 none rw\n";
  CHECK(cgroup_directories("4:memory:/x\n0::/a/b\n", mounts) == Strings{"/sys/fs/cgroup/b", "/sys/fs/cgroup"});
  for (const char* outside : {"0::/ab\n", "0::/../a\n", "4:memory:/a\n"})
    CHECK(cgroup_directories(outside, mounts).empty());
}

TEST_CASE("a run gets a cgroup only where one is delegated") {
  const Strings both{"memory", "pids"};
  const Limits limits{.memory_bytes = 1000};
  CgroupFacts scope{.directory = "run.scope", .writable = true, .delegated = true, .available = both};
  const CgroupFacts slice{.directory = "app.slice", .writable = true, .available = both, .enabled = both};
  const CgroupPlan alone = plan_cgroup({scope, slice}, limits).value();
  CHECK((alone.parent == "run.scope" && alone.move_aside && alone.enable == Strings{"memory"}));
  scope.delegated = false;
  CHECK_FALSE(plan_cgroup({scope, slice}, limits));
  CHECK_FALSE(plan_cgroup({{.writable = true, .delegated = true, .is_root = true}}, limits));
  CHECK_FALSE(plan_cgroup({{.writable = true, .delegated = true, .is_root = true, .available = both}}, limits)
                  .value()
                  .move_aside);
}

TEST_CASE("a run never leaves a unit, or a cgroup that has limits") {
  const Strings both{"memory", "pids"};
  const Limits limits{.memory_bytes = 1000};
  CgroupFacts leaf{.directory = "shell", .writable = true, .delegated = true, .has_others = true, .available = both};
  const CgroupFacts above{
      .directory = "job.service", .writable = true, .delegated = true, .available = both, .enabled = both};
  const CgroupPlan beside = plan_cgroup({leaf, above}, limits).value();
  CHECK((beside.parent == "job.service" && !beside.move_aside && beside.enable.empty()));
  leaf.has_limits = true;
  CHECK_FALSE(plan_cgroup({leaf, above}, limits));
  leaf.has_limits = false;
  leaf.directory = "terminal.scope";
  CHECK_FALSE(plan_cgroup({leaf, above}, limits));
}
