#include <sys/resource.h>
#include <sys/wait.h>
#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>
#include "audit/encoding.h"
#include "audit/ledger.h"
#include "audit/read/summary.h"
#include "audit/write/digest_cache.h"
#include "audit/write/upkeep.h"
#include "base/base64.h"
#include "base/error.h"
#include "tests/unit/audit/records.h"

namespace cordon::test {

TEST_CASE("events from many threads all land, and floods are folded into exact counts") {
  const Records world;
  const RunDescription description = world.describe();
  const auto recorder = Recorder::start(description);
  const auto flood = [&] {
    for (int i = 0; i < 2500; ++i) {
      recorder->record(denial("/etc/shadow", i));
      recorder->record(Event("network").text("host", "bad.test").number("port", 443).flag("allowed", false));
      recorder->record(Event("network").text("host", "good.test").number("port", 443).flag("allowed", true));
    }
  };
  std::array threads{std::thread(flood), std::thread(flood), std::thread(flood), std::thread(flood)};
  for (std::thread& thread : threads) thread.join();
  CHECK(recorder->finish(3) == Strings{});
  const RunSummary run = summarise_run(world.store, description.id);
  CHECK(run.denials.total == 10000);
  CHECK(run.hosts.rows.at("bad.test:443").refused == 10000);
  CHECK(run.hosts.rows.at("good.test:443").count == 10000);
  CHECK((run.event_count > 10000 && run.event_count < 10200));
  CHECK(world.verify().passes(false));
}

TEST_CASE("a log that cannot be written stops the run, and reads as interrupted") {
  const Records world;
  if (::fork() == 0) {
    const rlimit limit{20000, 20000};
    ::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &limit);
    std::atomic<int> failures = 0;
    RunDescription description = world.describe();
    description.on_failure = [&](const std::string&) { ++failures; };
    const auto recorder = Recorder::start(description);
    for (int i = 0; i < 1000; ++i) recorder->record(denial(std::to_string(i)));
    ::_exit(recorder->finish(0).size() == 1 && failures == 1 ? 0 : 1);
  }
  int status = -1;
  ::wait(&status);
  CHECK(status == 0);
  const RunCheck check = world.verify().runs.at(0);
  CHECK(check.finding == Finding::interrupted);
  CHECK((check.proven_events > 50 && check.proven_events == check.event_count));
}

TEST_CASE("kills at random moments give no false intact and no stuck ledger") {
  const Records world;
  std::mt19937 random(3);
  for (int round = 0; round < 60; ++round) {
    const pid_t pid = ::fork();
    while (pid == 0) {
      const auto recorder = Recorder::start(world.describe());
      recorder->record(denial("/a"));
      recorder->finish(0);
    }
    ::usleep(static_cast<unsigned>(random() % 9000));
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
    if (round % 6 != 0) continue;
    const Verification result = world.verify();
    CHECK(result.ledger->finding != Finding::tampered);
    for (const RunCheck& run : result.runs) {
      INFO(run.detail);
      CHECK(run.finding < Finding::pruned);
      if (run.finding == Finding::intact) CHECK(summarise_run(world.store, run.id).exit_status == 0);
    }
  }
  CHECK(world.verify({.id = world.record()}).passes(false));
  CHECK(world.verify().passes(true));
}

TEST_CASE("an entry whose head was never written is dropped, not taken for damage") {
  const Records world;
  world.record();
  const std::string head = world.read(world.store.ledger_head());
  const std::string id = world.record();
  world.overwrite(world.store.ledger_head(), head);
  world.write(world.store.open_run(id), "");
  CHECK(world.verify().ledger->finding == Finding::interrupted);
  world.record();
  CHECK(world.verify().passes(false));
  CHECK(world.verify().ledger->entries == 3);
}

TEST_CASE("the digest of an executable is cached until the file changes") {
  const Records world;
  const Fd shell = open_path("/bin/sh", O_PATH);
  const std::string digest = sha256_hex(read_file("/bin/sh", 1 << 24));
  CHECK(executable_digest(world.state, shell.get()) == digest);
  const std::string cache = world.state + "/digests/" + list_directory(world.state + "/digests").at(0);
  std::string entry = world.read(cache);
  entry.replace(entry.size() - 64, 64, 64, 'a');
  world.overwrite(cache, entry);
  CHECK(executable_digest(world.state, shell.get()) == std::string(64, 'a'));
  entry[4] ^= 1;  // another change time
  world.overwrite(cache, entry);
  CHECK(executable_digest(world.state, shell.get()) == digest);
}

TEST_CASE("a seal has the policy digest of the bytes that were written") {
  const Records records;
  RunDescription run = records.describe();
  run.policy_json = nlohmann::ordered_json{{"z", "\xc3\xa9\x7f\t"}, {"a", {1, nullptr}}, {"salt", "x"}}.dump();
  Recorder::start(run);
  records.record();
  const auto envelope = nlohmann::json::parse(records.read(records.store.attestation(run.id)));
  CHECK_HAS(from_base64(envelope["payload"].get<std::string>()).value_or(""), sha256_hex(run.policy_json));
}

}  // namespace cordon::test
