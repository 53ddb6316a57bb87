#include "supervisor/traps/files/guard.h"

#include "policy/build/file_rules.h"
#include "tests/support/world.h"
#include "tests/unit/supervisor/traps/fake_caller.h"

namespace cordon::test {
namespace {

// A writable workspace, in which `kept/file` is protected and every `*.key` is hidden.
struct Guarded {
  static Policy policy_for(const World& in) {
    Policy made;
    made.files.grants = {{.path = in.workspace, .access = Access::readwrite}};
    made.files.restrictions = {{.pattern = PathPattern(in.workspace + "/kept/file")},
                               {.pattern = PathPattern(in.workspace, {"**", "*.key"}), .hides = true}};
    finish_file_policy(made.files);
    return made;
  }

  Resolved find(const std::string& path) {
    return resolve(caller, 0, AT_FDCWD, join_path(world.workspace, path), LastLink::follow);
  }

  static Rule rule_of(const std::function<void()>& check) {
    try {
      check();
      return Rule::granted;
    } catch (const Refusal& refusal) {
      return refusal.denial.verdict.rule;
    }
  }

  Rule open(const std::string& path, Access access) {
    return rule_of([&] { require_access(context, caller, Operation::read, find(path), access); });
  }

  const World world;
  const Policy policy = policy_for(world);
  const Plan plan{policy, {.landlock_abi = kOldestLandlockAbi, .can_supervise = true}};
  TrapContext context{.plan = plan};
  FakeCaller caller;
};

TEST_CASE("the guard knows a restricted file by each of its names") {
  Guarded guarded;
  CHECK_STATUS(guarded.world.bare("mkdir kept && touch kept/file a.key plain && ln kept/file hard && ln a.key copy &&"
                                  "ln -s kept/file soft && ln -s plain link.key"),
               0);
  CHECK(guarded.open("plain", Access::write) == Rule::granted);
  for (const char* name : {"kept/file", "hard", "soft", "kept/../soft"}) {
    CAPTURE(name);
    CHECK(guarded.open(name, Access::write) == Rule::protected_);
    CHECK(guarded.open(name, Access::read) == Rule::granted);
  }
  for (const char* name : {"a.key", "copy", "link.key"}) CHECK(guarded.open(name, Access::read) == Rule::hidden);
}

TEST_CASE("an approval covers one path and one access, and lifts no restriction") {
  Guarded guarded;
  const std::string outside = guarded.world.write(guarded.world.outside + "/file", "x");
  CHECK(guarded.open(outside, Access::read) == Rule::not_granted);
  guarded.caller.approved = {{outside, Access::read}, {guarded.world.write("a.key", "x"), Access::read}};
  CHECK(guarded.open(outside, Access::read) == Rule::granted);
  CHECK(guarded.open(outside, Access::write) == Rule::not_granted);
  CHECK(guarded.open(guarded.world.outside, Access::read) == Rule::not_granted);
  CHECK(guarded.open("a.key", Access::read) == Rule::hidden);
}

TEST_CASE("the guard lets no directory carry a file out of a restriction, or into one") {
  Guarded guarded;
  guarded.context.services.for_any_plan = [&](auto holds, const std::string& path) {
    return (guarded.plan.*holds)(path);
  };
  CHECK_STATUS(
      guarded.world.bare("mkdir -p kept staged plain keys/deep && touch kept/file staged/file keys/deep/a.key"), 0);
  const auto move = [&](const std::string& from, const std::string& to) {
    return Guarded::rule_of([&] { require_movable(guarded.context, guarded.find(from), guarded.find(to).path); });
  };
  CHECK(move("kept", "other") == Rule::protected_);
  CHECK(move("staged", "kept") == Rule::protected_);
  CHECK(move("keys", "other") == Rule::hidden);
  CHECK(move("staged", "other") == Rule::granted);
  CHECK(move("plain", "kept") == Rule::granted);
}

}  // namespace
}  // namespace cordon::test
