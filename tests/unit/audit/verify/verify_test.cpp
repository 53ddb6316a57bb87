#include <nlohmann/json.hpp>
#include "audit/encoding.h"
#include "audit/ledger.h"
#include "audit/read/summary.h"
#include "audit/verify/proof.h"
#include "audit/write/upkeep.h"
#include "base/error.h"
#include "tests/unit/audit/records.h"

namespace cordon::test {

TEST_CASE("verification names the first bad event") {
  const Records world;
  const std::string id = world.record(6);
  const Strings lines = split(world.read(world.store.events(id)), '\n');
  const auto first_bad = [&](const std::function<void(Strings&)>& edit) {
    Strings edited = lines;
    edit(edited);
    world.overwrite(world.store.events(id), join(edited, "\n") + "\n");
    const RunCheck check = world.verify().runs.at(0);
    CHECK(check.finding == Finding::tampered);
    return check.first_bad_event;
  };
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto at = static_cast<std::ptrdiff_t>(i);
    CHECK(first_bad([&](Strings& log) { log[i][20] ^= 1; }) == i);
    CHECK(first_bad([&](Strings& log) { log.erase(log.begin() + at); }) == i);
    CHECK(first_bad([&](Strings& log) { log.insert(log.begin() + at, lines[i]); }) == i);
    CHECK(first_bad([&](Strings& log) { log.resize(i); }) == i);
    if (i + 1 < lines.size()) CHECK(first_bad([&](Strings& log) { std::swap(log[i], log[i + 1]); }) == i);
  }
}

TEST_CASE("a mutation of any stored file is caught") {
  const Records world;
  const std::string cut = world.abandon();
  const std::string whole = world.record(1);
  const AuditStore& store = world.store;
  const std::string key = store.keys() + "/" + store.signing_key({}).public_key().id() + ".pub";
  for (const std::string& path :
       {store.events(whole), store.attestation(whole), store.events(cut), store.attestation(cut), store.checkpoint(cut),
        store.ledger(), store.ledger_head(), key}) {
    world.mutate(path, [&] { return world.verify().passes(true); });
  }
  std::string bundle;
  export_bundle(store, whole, [&](std::string_view bytes) { bundle += bytes; });
  const std::string path = world.write("bundle", bundle);
  world.mutate(path, [&] { return verify_bundle(open_path(path, O_RDONLY).get(), KeyRing()).passes(true); });
}

TEST_CASE("swapped, deleted and unsigned runs are caught") {
  const Records world;
  const AuditStore& store = world.store;
  const std::string first = world.record();
  const std::string second = world.record();
  const auto exchange = [&] {
    ::renameat2(AT_FDCWD, store.run(first).c_str(), AT_FDCWD, store.run(second).c_str(), RENAME_EXCHANGE);
  };
  exchange();
  CHECK_HAS(world.verify().runs[0].detail, "belongs to run " + second);
  exchange();
  ::unlink(store.attestation(first).c_str());
  remove_tree(store.run(second));
  CHECK(repair_audit(store, store.signing_key({})).sealed.empty());
  CHECK(world.verify().runs[0].finding == Finding::tampered);
  CHECK(world.verify({}).runs[0].finding == Finding::missing);
}

TEST_CASE("an interrupted run is proven to its checkpoint, and a seal hides no tampering") {
  const Records world;
  const std::string id = world.abandon();
  const RunCheck check = world.verify().runs[0];
  CHECK(check.finding == Finding::interrupted);
  CHECK(check.proven_events == 3);
  CHECK(check.event_count == 5);
  CHECK(verify_proof(prove_event(world.store, id, 2), KeyRing()).run.finding == Finding::intact);
  CHECK_THROWS_AS(prove_event(world.store, id, 3), Error);

  const std::string log = world.read(world.store.events(id));
  const bool tamper = GENERATE(false, true);
  world.overwrite(world.store.events(id), log.substr(0, tamper ? log.find('\n') + 1 : log.size() - 9));
  CHECK(world.verify().runs[0].finding == (tamper ? Finding::tampered : Finding::interrupted));
  world.record();
  CHECK(world.verify().runs[0].finding == (tamper ? Finding::tampered : Finding::sealed));
  CHECK_FALSE(world.verify().passes(false));
  CHECK(world.verify().passes(true) == !tamper);
}

}  // namespace cordon::test
