#include "supervisor/traps/pace.h"

#include "tests/support/catch.h"

namespace cordon::test {
namespace {

using namespace std::chrono_literals;

// Four windows of calls, from `threads` threads that take turns every 50 calls.
void feed(Pace& pace, Pace::Clock::time_point& now, pid_t threads, bool plain_reads, Pace::Clock::duration gap) {
  for (pid_t call = 0; call < static_cast<pid_t>(4 * Pace::kWindow); ++call)
    pace.note(100 + call / 50 % threads, plain_reads, now += gap);
}

}  // namespace

TEST_CASE("only several threads that read without pause are a crowd, and only one is alone") {
  Pace pace;
  Pace::Clock::time_point now = Pace::Clock::time_point() + 1h;
  feed(pace, now, 1, true, 10us);
  CHECK((pace.alone_and_busy() && !pace.crowded()));
  feed(pace, now, 3, false, 10us);
  CHECK((!pace.alone_and_busy() && !pace.crowded()));
  feed(pace, now, 3, true, 100us);
  CHECK_FALSE(pace.crowded());
  feed(pace, now, 3, true, 10us);
  CHECK(pace.crowded());
  pace.note(100, true, now += 1s);
  CHECK_FALSE(pace.crowded());
  feed(pace, now, 1, false, 1ms);
  CHECK_FALSE(pace.alone_and_busy());
}

TEST_CASE("the trap thread stays tied for a busy caller, but not in every window, and not once it rests") {
  Pace pace;
  Pace::Clock::time_point now = Pace::Clock::time_point() + 1h;
  feed(pace, now, 1, false, 10us);
  std::size_t tied = 0;
  for (std::size_t call = 0; call < Pace::kLooseEvery * Pace::kWindow; ++call) {
    pace.note(100, false, now += 10us);
    tied += pace.may_stay_tied() ? 1U : 0U;
  }
  CHECK(tied == (Pace::kLooseEvery - 1) * Pace::kWindow);
  pace.note(100, false, now += 1s);
  CHECK_FALSE(pace.may_stay_tied());
}

}  // namespace cordon::test
