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

// In how many of `kTrialEvery` windows two busy threads share a CPU, given the gaps that each way leads to.
std::size_t windows_shared(Pace& pace, Pace::Clock::time_point& now, Pace::Clock::duration sharing,
                           Pace::Clock::duration apart) {
  std::size_t shared_calls = 0;
  for (pid_t call = 0; call < static_cast<pid_t>(Pace::kTrialEvery * Pace::kWindow); ++call) {
    shared_calls += pace.shares_cpu() ? 1U : 0U;
    pace.note(100 + call % 2, false, now += pace.shares_cpu() ? sharing : apart);
  }
  return (shared_calls + Pace::kWindow / 2) / Pace::kWindow;
}

}  // namespace

TEST_CASE("only several threads that read without pause are a crowd, and a lone busy one shares a CPU") {
  Pace pace;
  Pace::Clock::time_point now = Pace::Clock::time_point() + 1h;
  feed(pace, now, 1, true, 10us);
  CHECK((pace.shares_cpu() && !pace.crowded()));
  feed(pace, now, 3, false, 10us);
  CHECK((!pace.shares_cpu() && !pace.crowded()));
  feed(pace, now, 3, true, 100us);
  CHECK_FALSE(pace.crowded());
  feed(pace, now, 3, true, 10us);
  CHECK(pace.crowded());
  pace.note(100, true, now += 1s);
  CHECK_FALSE(pace.crowded());
  feed(pace, now, 1, false, 1ms);
  CHECK_FALSE(pace.shares_cpu());
}

TEST_CASE("several callers share a CPU while that is clearly faster, and the other way is still tried") {
  Pace pace;
  Pace::Clock::time_point now = Pace::Clock::time_point() + 1h;
  const auto settles_on = [&](Pace::Clock::duration sharing, Pace::Clock::duration apart) {
    for (int settling = 0; settling < 2; ++settling) windows_shared(pace, now, sharing, apart);
    return windows_shared(pace, now, sharing, apart);
  };
  CHECK(settles_on(30us, 80us) == Pace::kTrialEvery - 1);
  CHECK(settles_on(30us, 15us) == 1);
  CHECK(settles_on(5us, 15us) == Pace::kTrialEvery - 1);
  CHECK(settles_on(60us, 80us) == 1);
  CHECK(settles_on(1ms, 1ms) == 0);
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
