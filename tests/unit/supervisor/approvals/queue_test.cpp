#include "supervisor/approvals/queue.h"

#include "tests/support/catch.h"

using namespace cordon;

namespace {

struct Queue : EventSink {
  Policy policy;
  HostEnv host{.home = "/nonexistent"};
  ApprovalQueue queue{policy, host, *this, {}};
  std::size_t recorded = 0;
  int yes = 0;
  int no = 0;

  void record(const Event& /*event*/) override { ++recorded; }

  void ask(const std::string& operation, const std::string& target, ApprovalKind kind = ApprovalKind::path) {
    queue.approver()({kind, Operation::named(operation), target, {"session", 1}},
                     [this](bool approved) { ++(approved ? yes : no); });
    Poller poller;
    queue.add_to(poller);
    poller.wait();
  }

  void answer(bool approved, ApprovalScope scope = ApprovalScope::once) {
    REQUIRE(queue.answer(queue.pending().at(0).id, {approved, scope, "test"}));
  }
};

}  // namespace

TEST_CASE("identical opens share a prompt but once covers only one launch") {
  Queue fixture;
  for (int i = 0; i < 3; ++i) fixture.ask("read", "/a");
  CHECK(fixture.queue.pending().size() == 1);
  fixture.answer(true);
  CHECK(fixture.yes == 3);
  for (int i = 0; i < 2; ++i) fixture.ask("run", "git push", ApprovalKind::command);
  fixture.answer(true);
  CHECK(fixture.yes == 4);
  fixture.queue.close();
  CHECK(fixture.no == 1);
  CHECK(fixture.recorded == 5);
}

TEST_CASE("only prompts are rate-limited") {
  Queue fixture;
  fixture.ask("list", "/dir");
  fixture.answer(true, ApprovalScope::run);
  for (int i = 0; i < 100; ++i) fixture.ask("read", "/dir-" + std::to_string(i));
  CHECK(fixture.queue.pending().size() == ApprovalQueue::kMostPrompts);
  for (std::size_t i = 0; i < ApprovalQueue::kMostRefusals; ++i) fixture.answer(false);
  fixture.ask("write", "/dir/a");
  CHECK(fixture.queue.pending().empty());
  CHECK(fixture.no == 101);
  for (int i = 0; i < 200; ++i) fixture.ask("read", "/dir/" + std::to_string(i));
  CHECK(fixture.yes == 201);
}

TEST_CASE("only a whole word answers a prompt") {
  CHECK(parse_typed_answer("Yes").value().approved);
  CHECK_FALSE(parse_typed_answer("yesterday"));
}
