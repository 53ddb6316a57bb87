#include <random>

#include "base/quantity.h"
#include "supervisor/approvals/queue.h"
#include "supervisor/limits.h"
#include "supervisor/terminal/keys.h"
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
    queue.approver()({kind, Operation::named(operation), target, "session (pid 1)"},
                     [this](bool approved) { ++(approved ? yes : no); });
    Poller poller;
    queue.tend(poller);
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

TEST_CASE("the scanner loses nothing and plain text is safe however the bytes are cut") {
  const Strings pieces{"\x1b", "[",        "]",    "P", "\\", "?",  "1049",
                       "25",   "h",        "l",    ";", "\a", "\r", "\n",
                       "é",    "\xc2\x9b", "\x18", ">", "u",  "x",  std::string(3000, '1')};
  std::mt19937 random(8);
  for (int round = 0; round < 500; ++round) {
    std::string input;
    for (int i = 0; i < 30; ++i) input += pieces[random() % pieces.size()];
    std::string seen;
    std::string plain;
    EscapeScanner scanner;
    PlainText converter;
    ScreenModes modes;
    for (std::size_t at = 0, length = 0; at < input.size(); at += length) {
      length = 1 + random() % 300;
      const std::string piece = input.substr(at, length);
      scanner.feed(piece, [&](std::string_view bytes, bool) { seen += bytes; });
      plain += converter.convert(piece);
      modes.observe(piece);
    }
    REQUIRE(seen + scanner.unfinished() == input);
    REQUIRE(plain == PlainText().convert(input));
    std::erase(plain, '\n');
    REQUIRE(printable(plain) == plain);
    modes.observe(modes.undo());
    REQUIRE(modes.undo().empty());
  }
}

TEST_CASE("modes are undone and redone") {
  ScreenModes modes;
  modes.observe("\x1b[?1049;2004h\x1b[?25l\x1b[>1u\x1b[>4;2m\x1b=\x1b[3");
  ScreenModes copy;
  copy.observe(modes.redo());
  CHECK(copy.on_alternate_screen());
  CHECK(copy.undo() == modes.undo());
  CHECK(modes.redo().ends_with("\x1b[3"));
  copy.observe(modes.undo());
  CHECK(copy.redo().empty());
}

TEST_CASE("the detach key works in each keyboard protocol and can be sent through") {
  for (const char* keys : {"\035d", "\x1b[93;5ud", "\x1b[27;5;93~d", "\x1b[93;5u\x1b[93;5:3ud"})
    CHECK(DetachKey().filter(keys).detach);
  CHECK(DetachKey().filter("d\035\035d\035x\x1b").passed == "d\035d\035x\x1b");
}

TEST_CASE("an answer is only what is typed while it is awaited") {
  AnswerLine line;
  CHECK(line.feed("y\r\x1bP", false).passed == "y\r\x1bP");
  CHECK_FALSE(line.feed("y\r\x1b\\", true).line);
  CHECK(line.feed("y\x7fn\x1b[1;1R\ry\r", true).line == "n");
  CHECK(line.feed("y\x03", true).line == "");
  CHECK_FALSE(parse_typed_answer("yesterday"));
}

TEST_CASE("sizes and times are read as people write them") {
  CHECK(parse_size("512M") == 512U << 20);
  CHECK(parse_size("1.5GiB") == 3U << 29);
  CHECK(parse_size("4096") == 4096U);
  CHECK(parse_duration("1h30m") == std::chrono::seconds(5400));
  CHECK_FALSE(parse_duration("1h30"));
  CHECK(parse_age("0d") == std::chrono::seconds(0));
  CHECK(parse_age("1d12h") == std::chrono::hours(36));
  CHECK(parse_age("99999d") == std::chrono::days(36500));
  CHECK_FALSE(parse_age("2026"));
  CHECK_FALSE(parse_duration("500ms"));
  CHECK(parse_duration("2h") == std::chrono::seconds(7200));
  for (const char* bad : {"", "0", "-1", "1x", "m", "nan", "inf", "1e9", "1 G", "99999999999999999999"}) {
    CHECK_FALSE(parse_size(bad));
    CHECK_FALSE(parse_duration(bad));
  }
}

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
  CgroupFacts scope{.directory = "scope", .writable = true, .available = both, .pids_max = 50};
  CgroupFacts slice{.directory = "slice", .writable = true, .available = both, .enabled = both};
  const CgroupPlan alone = plan_cgroup({scope, slice}, limits).value();
  CHECK((alone.parent == "scope" && alone.move_aside && alone.enable == Strings{"memory"}));
  scope.has_others = true;
  const CgroupPlan beside = plan_cgroup({scope, slice}, limits).value();
  CHECK((beside.parent == "slice" && !beside.move_aside && beside.enable.empty() && beside.limits.processes == 50U));
  slice.writable = false;
  CHECK_FALSE(plan_cgroup({scope, slice}, limits));
  CHECK_FALSE(plan_cgroup({{.writable = true, .is_root = true}}, limits));
  CHECK_FALSE(plan_cgroup({{.writable = true, .is_root = true, .available = both}}, limits).value().move_aside);
}
