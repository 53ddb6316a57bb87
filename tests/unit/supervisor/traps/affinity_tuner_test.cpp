#include "supervisor/traps/affinity_tuner.h"

#include "tests/support/catch.h"

namespace cordon::test {
namespace {

using namespace std::chrono_literals;

// Four windows of calls, from `threads` threads that take turns every 50 calls.
void feed(AffinityTuner& tuner, AffinityTuner::Clock::time_point& now, pid_t threads, bool plain_reads,
          AffinityTuner::Clock::duration gap) {
  for (pid_t call = 0; call < static_cast<pid_t>(4 * AffinityTuner::kWindow); ++call)
    tuner.note(100 + call / 50 % threads, plain_reads, now += gap);
}

// In how many of `kTrialEvery` windows two busy threads share a CPU, given the gaps that each way leads to.
std::size_t windows_shared(AffinityTuner& tuner, AffinityTuner::Clock::time_point& now,
                           AffinityTuner::Clock::duration sharing, AffinityTuner::Clock::duration apart) {
  std::size_t shared_calls = 0;
  for (pid_t call = 0; call < static_cast<pid_t>(AffinityTuner::kTrialEvery * AffinityTuner::kWindow); ++call) {
    shared_calls += tuner.shares_cpu() ? 1U : 0U;
    tuner.note(100 + call % 2, false, now += tuner.shares_cpu() ? sharing : apart);
  }
  return (shared_calls + AffinityTuner::kWindow / 2) / AffinityTuner::kWindow;
}

}  // namespace

TEST_CASE("only several threads that read without pause are a crowd, and a lone busy one shares a CPU") {
  AffinityTuner tuner;
  AffinityTuner::Clock::time_point now = AffinityTuner::Clock::time_point() + 1h;
  feed(tuner, now, 1, true, 10us);
  CHECK((tuner.shares_cpu() && !tuner.crowded()));
  feed(tuner, now, 3, false, 10us);
  CHECK((!tuner.shares_cpu() && !tuner.crowded()));
  feed(tuner, now, 3, true, 100us);
  CHECK_FALSE(tuner.crowded());
  feed(tuner, now, 3, true, 10us);
  CHECK(tuner.crowded());
  tuner.note(100, true, now += 1s);
  CHECK_FALSE(tuner.crowded());
  feed(tuner, now, 1, false, 1ms);
  CHECK_FALSE(tuner.shares_cpu());
}

TEST_CASE("several callers share a CPU while that is clearly faster, and the other way is still tried") {
  AffinityTuner tuner;
  AffinityTuner::Clock::time_point now = AffinityTuner::Clock::time_point() + 1h;
  const auto settles_on = [&](AffinityTuner::Clock::duration sharing, AffinityTuner::Clock::duration apart) {
    for (int settling = 0; settling < 2; ++settling) windows_shared(tuner, now, sharing, apart);
    return windows_shared(tuner, now, sharing, apart);
  };
  CHECK(settles_on(30us, 80us) == AffinityTuner::kTrialEvery - 1);
  CHECK(settles_on(30us, 15us) == 1);
  CHECK(settles_on(5us, 15us) == AffinityTuner::kTrialEvery - 1);
  CHECK(settles_on(60us, 80us) == 1);
  CHECK(settles_on(1ms, 1ms) == 0);
}

TEST_CASE("the trap thread stays tied for a busy caller, but not in every window, and not once it rests") {
  AffinityTuner tuner;
  AffinityTuner::Clock::time_point now = AffinityTuner::Clock::time_point() + 1h;
  feed(tuner, now, 1, false, 10us);
  std::size_t tied = 0;
  for (std::size_t call = 0; call < AffinityTuner::kLooseEvery * AffinityTuner::kWindow; ++call) {
    tuner.note(100, false, now += 10us);
    tied += tuner.may_stay_tied() ? 1U : 0U;
  }
  CHECK(tied == (AffinityTuner::kLooseEvery - 1) * AffinityTuner::kWindow);
  tuner.note(100, false, now += 1s);
  CHECK_FALSE(tuner.may_stay_tied());
}

}  // namespace cordon::test
