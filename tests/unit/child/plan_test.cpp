#include "child/plan.h"

#include "policy/build/file_rules.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

const HostAbilities kHost{.landlock_abi = kOldestLandlockAbi, .can_supervise = true};

TEST_CASE("a writable grant is guarded only where Landlock alone would give too much") {
  Policy policy;
  policy.files.grants = {{.path = "/t", .access = Access::readwrite, .kind = GrantKind::scratch},
                         {.path = "/t/free", .access = Access::readwrite},
                         {.path = "/project", .access = Access::readwrite},
                         {.path = "/h/file", .access = Access::readwrite, .kind = GrantKind::file},
                         {.path = "/tool", .access = Access::readwrite, .movable = true}};
  policy.files.restrictions = {{.pattern = PathPattern("/project/.git/hooks")}};
  const auto guarded = [&] {
    const Plan plan(policy, kHost);
    Strings paths;
    for (const Grant& grant : plan.files().grants) {
      if (plan.is_guarded(grant)) paths.push_back(grant.path);
    }
    return paths;
  };
  CHECK(guarded() == Strings{"/project", "/h/file", "/tool"});
  policy.rollback.enabled = true;
  CHECK(guarded().size() == policy.files.grants.size());
}

TEST_CASE("a hidden path splits a read-only grant, and takes every open from Landlock in a writable one") {
  const World world;
  world.write("directory/file", "x");
  for (const Access access : {Access::read, Access::readwrite}) {
    for (const std::string hidden : {"/directory", "/directory/file"}) {
      Policy policy;
      policy.files.grants = {{.path = world.workspace, .access = access}};
      policy.files.restrictions = {{.pattern = PathPattern(world.workspace + hidden), .hides = true}};
      finish_file_policy(policy.files);
      const Plan plan(policy, kHost);
      CHECK(plan.is_split(plan.files().grants[0]) == (access == Access::read));
      CHECK(plan.trap_listings == (access == Access::read && hidden == "/directory"));
      CHECK(plan.landlock_decides_open(O_RDONLY) == (access == Access::read));
    }
  }
}

}  // namespace
}  // namespace cordon::test
