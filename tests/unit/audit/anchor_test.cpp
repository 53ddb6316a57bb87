#include "audit/anchor.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "audit/ledger.h"
#include "audit/run_order.h"
#include "audit/write/upkeep.h"
#include "base/error.h"
#include "tests/support/sanitized.h"
#include "tests/unit/audit/records.h"

namespace cordon::test {
namespace {

struct Machine : Records {
  SigningKey key = store.signing_key({});

  void restart() const {
    Anchor anchor = Anchor::read(store, KeyRing(store.keys())).value();
    anchor.boot = "earlier";
    anchor.write(store, key);
  }

  // Each file keeps all, a part or nothing of what was written beyond its first `synced` bytes.
  void lose_some(const std::string& path, std::size_t synced, std::mt19937& random) const {
    std::string content = read(path);
    const std::size_t kept = synced + random() % (content.size() - synced);
    const auto fate = random() % 6;
    if (fate == 0) content.resize(synced);
    if (fate == 1) content.resize(kept);
    if (fate == 2)
      std::fill_n(content.begin() + static_cast<std::ptrdiff_t>(kept),
                  std::min<std::size_t>(content.size() - kept, 512), '\0');
    overwrite(path, content);
  }

  Finding finding_of(const std::string& id) const { return verify({.id = id}).runs.at(0).finding; }
};

}  // namespace

TEST_CASE("whatever a power cut takes of unsynced records is lost, and not tampered with") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(seed);
    const Machine world;
    const AuditStore& store = world.store;
    const std::string old = world.record();
    sync_ledger(store, world.key);
    const std::size_t synced = world.read(store.ledger()).size();
    const std::string note = LedgerContents::read(store, KeyRing(store.keys())).head->note;
    Strings heads{world.read(store.ledger_head())};
    std::map<std::string, Finding> expected{{old, Finding::intact}};
    for (int i = 0; i < 3; ++i) {
      expected[world.record(2)] = Finding::intact;
      heads.push_back(world.read(store.ledger_head()));
    }
    for (auto& [id, finding] : expected) {
      const auto files = [&, run = id] { return world.read(store.events(run)) + world.read(store.attestation(run)); };
      const std::string whole = files();
      if (id != old) world.lose_some(store.events(id), 0, random);
      if (id != old) world.lose_some(store.attestation(id), 0, random);
      if (files() != whole) finding = Finding::lost;
    }
    world.lose_some(store.ledger(), synced, random);
    world.overwrite(store.ledger_head(), heads.at(random() % heads.size()));
    world.restart();

    const Verification found = world.verify();
    CHECK(found.ledger->finding <= Finding::interrupted);
    for (const RunCheck& run : found.runs)
      CHECK((run.finding == expected.at(run.id) ||
             (run.finding == Finding::interrupted && expected[run.id] == Finding::intact)));
    close_abandoned_runs(store, world.key);
    const Verification repaired = world.verify({.runs = kAll, .note = note});
    CHECK(repaired.ledger->finding == Finding::intact);
    CHECK(repaired.checkpoint->finding == Finding::intact);
    CHECK(repaired.runs.size() == expected.size());
    for (const RunCheck& run : repaired.runs) CHECK(run.finding == expected.at(run.id));
    CHECK(damaged_segments(store).empty());
  }
}

TEST_CASE("a restart excuses no edit, nothing that was synced, and nothing afterwards") {
  const Machine world;
  const AuditStore& store = world.store;
  const std::string synced = world.record();
  sync_ledger(store, world.key);
  const std::string edited = world.record();
  const std::string emptied = world.record();
  const std::string later = world.record();
  world.overwrite(store.events(synced), "");
  world.overwrite(store.events(emptied), "");
  world.bare("sed -i s/true/tree/ " + store.events(edited));
  CHECK(world.finding_of(emptied) == Finding::tampered);
  world.restart();
  CHECK(world.finding_of(emptied) == Finding::lost);
  CHECK(world.finding_of(synced) == Finding::tampered);
  CHECK(world.finding_of(edited) == Finding::tampered);

  const std::string ledger = world.read(store.ledger());
  for (const char* damage : {"sed -i '$s/run/nur/' ", "truncate -s 20 "}) {
    world.bare(damage + store.ledger());
    CHECK(world.verify().ledger->finding == Finding::tampered);
    world.overwrite(store.ledger(), ledger);
  }
  const std::string anchor = world.read(store.anchor());
  world.bare("sed -i s/earlier/another/ " + store.anchor());
  CHECK(world.finding_of(emptied) == Finding::tampered);
  world.overwrite(store.anchor(), anchor);

  CHECK(close_abandoned_runs(store, world.key).lost == Strings{emptied});
  world.overwrite(store.events(later), "");
  CHECK(world.finding_of(later) == Finding::tampered);
  CHECK(world.finding_of(edited) == Finding::tampered);
  CHECK_FALSE(world.verify({.id = emptied}).passes(true));
}

TEST_CASE("entries that went with their runs leave a mark in the ledger") {
  const Machine world;
  remove_tree(world.store.run(world.record()));
  world.overwrite(world.store.ledger(), "");
  world.restart();
  CHECK(world.verify().ledger->finding == Finding::interrupted);
  world.record();
  CHECK(world.verify().ledger->finding == Finding::sealed);
}

TEST_CASE("a want of descriptors is no damage") {
  skip_if_sanitized("UBSan needs descriptors of its own");
  const Machine world;
  world.record();
  for (rlim_t spare = 0; spare < 8; ++spare) {
    if (::fork() == 0) {
      ::close_range(3, ~0U, 0);
      const rlimit limit{3 + spare, 3 + spare};
      ::setrlimit(RLIMIT_NOFILE, &limit);
      try {
        if (!world.verify().passes(false)) ::_exit(1);
      } catch (const Error& error) {
        if (!contains(error.what(), "Too many open files")) ::_exit(2);
      }
      try {
        repair_audit(world.store, world.key);
      } catch (const Error& error) {
        if (!contains(error.what(), "Too many open files")) ::_exit(3);
      }
      ::_exit(0);
    }
    int status = -1;
    ::wait(&status);
    CHECK(status == 0);
  }
  CHECK(world.verify().passes(false));
}

TEST_CASE("runs keep their order when the clock steps back") {
  const World world;
  make_directories(world.state);
  for (const char* id : {"5", "3", "6", "3"}) note_run_started(world.state, id);
  CHECK(in_run_order(world.state, {"1", "2", "3", "5", "6", "7"}) == Strings{"1", "2", "5", "3", "6", "7"});
}

}  // namespace cordon::test
