#include <csignal>

#include <nlohmann/json.hpp>

#include "audit/store.h"
#include "tests/support/sanitized.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

struct Audited : World {
  AuditStore store{state};

  Result audit(Strings arguments) const {
    arguments.insert(arguments.begin(), "audit");
    return cordon(arguments);
  }

  Json json(Strings arguments) const {
    arguments.emplace_back("--json");
    const Result result = audit(arguments);
    INFO(result);
    REQUIRE(Json::accept(result.out));
    return Json::parse(result.out);
  }

  std::string record(const Strings& flags = {}, const std::string& script = "true") const {
    CHECK_STATUS(run(flags, script), 0);
    return store.run_ids().back();
  }

  std::string documented_verifier() const {
    const std::string page = read_file(source_path("docs/audit.md"), 1 << 20);
    const std::size_t begin = page.find("```python\n") + 10;
    return write(outside + "/verify.py", page.substr(begin, page.find("```", begin) - begin));
  }
};

}  // namespace

TEST_CASE("a run is recorded, shown and verified, and one changed byte fails it") {
  const Audited world;
  const std::string target = world.outside + "/no";
  CHECK_STATUS(world.run({"--session-id", "nightly"}, "echo > made; echo > " + target + "; API_TOKEN=hunter2; exit 3"),
               3);
  const Json shown = world.json({"show", "nightly"});
  CHECK(shown["exit_status"] == 3);
  CHECK(shown["changes"][0]["path"] == world.workspace + "/made");
  CHECK(shown["executable_sha256"] == world.bare("sha256sum /bin/sh").out.substr(0, 64));
  CHECK(shown["policy"]["landlock_abi"] >= 2);
  CHECK(shown["events"].size() == shown["event_count"]);
  CHECK_HAS(world.audit({"show", "--last"}).out, target);

  const std::string log = world.store.events(shown["id"]);
  CHECK_LACKS(world.read(log), "hunter2");
  CHECK_HAS(world.audit({"verify", "--last"}).out, "signer: unpinned");
  const Strings pinned{"verify", "--last", "--public-key-file", world.write("key.pub", world.audit({"key"}).out)};
  CHECK_STATUS(world.audit(pinned), 0);
  world.bare("sed -i 's/exit 3/exit 4/' " + log);
  CHECK_STATUS(world.audit(pinned), 1);
  CHECK_HAS(world.audit(pinned).out, "TAMPERED: event 0 was edited");
}

TEST_CASE("the script in the docs verifies a real run under either kind of key", "[user-only]") {
  const Audited world;
  need_program("openssl");
  for (const std::string algorithm : {"ed25519", "p256"}) {
    const std::string key = world.outside + "/" + algorithm;
    world.write(key + ".pub", world.audit({"keygen", "--algorithm", algorithm, key}).out);
    CHECK((status_of(key)->st_mode & 0777) == 0600);
    const std::string id = world.record({"--audit-sign-key", key}, "touch a b c");
    const Strings script{"python3", world.documented_verifier(), world.store.run(id), key + ".pub"};
    CHECK_STATUS(world.execute(script), 0);
    world.bare("sed -i 's/touch/tuoch/' " + world.store.events(id));
    CHECK_HAS(world.execute(script).err, "not what was signed");
    CHECK_HAS(world.execute({"python3", script[1], world.store.run(world.record()), key + ".pub"}).err,
              "signature is bad");
    const std::string kept = world.read(key);
    const Result repeated = world.audit({"keygen", key});
    CHECK_STATUS(repeated, 125);
    CHECK_HAS(repeated.err, "[file-not-written]");
    CHECK(world.read(key) == kept);
  }
}

TEST_CASE("a change of key keeps old runs verifiable, and pins tell the signers apart", "[user-only]") {
  const Audited world;
  need_program("openssl");
  world.bare(
      "openssl ecparam -name prime256v1 -genkey | sed 's/$/\\r/' > ../k.pem; openssl pkey -in ../k.pem -pubout > "
      "new.pub");
  const std::string first = world.record();
  world.write("old.pub", world.audit({"key"}).out);
  const std::string second = world.record({"--audit-sign-key", "../k.pem"});
  CHECK_STATUS(world.audit({"verify", "--all"}), 0);
  CHECK_STATUS(world.audit({"verify", first, "--public-key-file", "old.pub"}), 0);
  CHECK_STATUS(world.audit({"verify", second, "--public-key-file", "old.pub"}), 1);
  CHECK_STATUS(world.audit({"verify", "--all", "--public-key-file", "old.pub", "--public-key-file", "new.pub"}), 0);
  // With the first run pruned, the ledger still shows that another key had a hand in it.
  CHECK_STATUS(world.audit({"cleanup", "--keep", "1", "--audit-sign-key", "../k.pem"}), 0);
  CHECK(world.json({"verify", "--all", "--public-key-file", "new.pub"})["ledger"]["status"] == "tampered");
}

TEST_CASE("a history that another key signed is caught", "[user-only]") {
  const Audited world;
  const Audited forger;
  world.record();
  forger.record();
  world.write("key.pub", world.audit({"key"}).out);
  world.bare("rm -r " + world.store.directory() + " && cp -r " + forger.store.directory() + " " + world.state);
  CHECK_HAS(world.audit({"verify", "--all"}).out, "unknown key");
  world.bare("cp " + forger.store.keys() + "/* " + world.store.keys());
  CHECK_STATUS(world.audit({"verify", "--all"}), 0);
  CHECK_STATUS(world.audit({"verify", "--all", "--public-key-file", "key.pub"}), 1);
}

TEST_CASE("a run that cannot be recorded or signed is refused", "[user-only]") {
  const Audited world;
  const Result bad_key = world.run({"--audit-sign-key", world.write("junk.pem", "junk")}, "touch ran");
  CHECK_STATUS(bad_key, 125);
  CHECK_HAS(bad_key.err, "bad-signing-key");
  world.write(world.store.directory(), "not a directory");
  const Result unwritable = world.run({}, "touch ran");
  CHECK_STATUS(unwritable, 125);
  CHECK_HAS(unwritable.err, "--no-audit");
  CHECK_FALSE(world.has("ran"));
  CHECK_STATUS(world.run({"--no-audit"}, "touch ran"), 0);
}

TEST_CASE("a run is stopped when its log can no longer be written", "[user-only]") {
  const Audited world;
  const Result result = world.bare(
      "trap '' XFSZ; ulimit -f 200; cordon run -- sh -c "
      "'i=0; while [ $i -lt 50000 ]; do i=$((i+1)); true > " +
      world.outside + "/$i; done 2>/dev/null; touch end'");
  CHECK(result.status != 0);
  CHECK_HAS(result.err, "incomplete");
  CHECK_FALSE(world.has("end"));
  CHECK(world.json({"verify", "--last"})["runs"][0]["status"] == "interrupted");
}

TEST_CASE("a damaged ledger is kept, reported and continued, and the exit status stands", "[user-only]") {
  const Audited world;
  const std::string first = world.record();
  world.record();
  const std::string damage =
      GENERATE("sed -i '1{N;s/\\n//}'", "truncate -s -20", "sed -i '$d'", "sed -i '1s/run/nur/'", "rm");
  INFO(damage);
  world.bare("sleep 0.02; " + damage + " " + world.store.ledger());
  const std::string evidence = world.has(world.store.ledger()) ? world.read(world.store.ledger()) : "";
  CHECK(world.json({"verify", "--all"})["ledger"]["status"] == "tampered");
  const Result result = world.run({"--silent"}, "exit 7");
  CHECK_STATUS(result, 7);
  CHECK_HAS(result.err, "ledger was damaged");
  CHECK(world.bare("cat " + world.store.directory() + "/ledger.damaged-*.ndjson").out == evidence);
  CHECK_STATUS(world.audit({"verify", "--last"}), 0);
  CHECK(world.json({"verify", first})["runs"][0]["status"] == "unlisted");
  CHECK(world.json({"repair"})["entered"].size() == 2);
  CHECK_STATUS(world.audit({"verify", "--all"}), 1);
  CHECK_STATUS(world.audit({"verify", "--all", "--accept-sealed"}), 0);
  CHECK(world.run({"--silent"}, "true").err == "");
  world.bare("rm " + world.store.directory() + "/ledger.damaged-*");
  CHECK_STATUS(world.audit({"verify", "--all", "--accept-sealed"}), 1);
}

TEST_CASE("fifty first runs that end at once all land", "[user-only]") {
  const Audited world;
  const Result result = world.bare(
      "for i in $(seq 50); do cordon run --silent -- sh -c 'touch up$0; until [ -e go ]; do sleep 0.2; done' $i & "
      "done; "
      "until [ $(ls | wc -l) = 50 ]; do sleep 0.1; done; touch go; wait");
  CHECK(result.err == "");
  const Json verified =
      world.json({"verify", "--all", "--public-key-file", world.write("key.pub", world.audit({"key"}).out)});
  CHECK(verified["ok"] == true);
  CHECK(verified["runs"].size() == 50);
  CHECK(verified["ledger"]["entries"] == 50);
}

TEST_CASE("a live run can be followed, and after SIGKILL is proven to its checkpoint") {
  const Audited world;
  const auto run = world.start(run_argv({}, {"sh", "-c", "echo ready; read x; touch seen; read x"}));
  run->expect("ready");
  const auto tail = world.start({"cordon", "audit", "tail", "-f", "--last"});
  tail->expect("start");
  run->send("\n");
  tail->expect("/seen");
  REQUIRE(eventually([&] { return world.json({"verify", "--last"})["runs"][0]["proven_events"] >= 4; }));
  CHECK(world.json({"verify", "--last"})["runs"][0]["status"] == "running");
  CHECK(world.json({"repair"})["sealed"].empty());
  run->kill(SIGKILL);
  CHECK_STATUS(tail->wait(), 0);
  CHECK_STATUS(world.audit({"verify", "--last"}), 1);
  CHECK_HAS(world.audit({"verify", "--last"}).out, "interrupted: its last checkpoint proves 4 of 4 events");
  CHECK(world.json({"repair"})["sealed"].size() == 1);
  CHECK_STATUS(world.audit({"verify", "--all", "--accept-sealed"}), 0);
}

TEST_CASE("a kept checkpoint catches a history that was rolled back", "[user-only]") {
  const Audited world;
  world.record();
  world.bare("cp -a " + world.state + " ../copy");
  world.record();
  world.write("head.note", world.audit({"checkpoint"}).out);
  world.record();
  CHECK_STATUS(world.audit({"verify", "--checkpoint", "head.note"}), 0);
  world.bare("sed 2s/2/1/ head.note > edited.note");
  CHECK_HAS(world.audit({"verify", "--checkpoint", "edited.note"}).out, "no known key signed it");
  world.bare("rm -r " + world.state + "; mv ../copy " + world.state);
  CHECK_STATUS(world.audit({"verify", "--all"}), 0);
  CHECK_HAS(world.audit({"verify", "--checkpoint", "head.note"}).out, "rolled back");
  world.record();
  CHECK_STATUS(world.audit({"verify", "--checkpoint", "head.note"}), 1);
}

TEST_CASE("proofs and bundles verify elsewhere with the public key alone", "[user-only]") {
  const Audited world;
  const Audited stranger;
  world.record({}, "sleep 0.1; touch shown private");
  stranger.write("key.pub", world.audit({"key"}).out);
  stranger.write("own.pub", stranger.audit({"key"}).out);
  std::string number;
  for (const Json shown = world.json({"show"}); const Json& event : shown["events"]) {
    if (event.value("path", "").ends_with("/shown")) number = event["seq"].dump();
  }
  const std::string proof = world.audit({"prove", "--last", "--event", number}).out;
  CHECK_LACKS(proof, "private");
  stranger.write("proof", proof);
  stranger.write("bundle", world.audit({"export", "--last"}).out);
  for (const std::string kind : {"proof", "bundle"}) {
    CHECK_STATUS(stranger.audit({"verify", "--" + kind, kind, "--public-key-file", "key.pub"}), 0);
    CHECK_STATUS(stranger.audit({"verify", "--" + kind, kind, "--public-key-file", "own.pub"}), 1);
    stranger.bare("sed -i s,/shown,/other, " + kind);
    CHECK_STATUS(stranger.audit({"verify", "--" + kind, kind, "--public-key-file", "key.pub"}), 1);
  }
  CHECK_HAS(world.audit({"prove", "--last", "--event", "99"}).err, "no-such-event");
}

TEST_CASE("list filters, and cleanup prunes without breaking the ledger", "[user-only]") {
  const Audited world;
  const std::string first = world.record({}, "touch one");
  const std::string second = world.record({}, "touch two");
  world.record();
  CHECK(world.json({"list", "--command", "touch"}).size() == 2);
  CHECK(world.json({"list", "--path", "two"}).at(0)["id"] == second);
  CHECK(world.json({"list", "--path", "two"}).size() == 1);
  CHECK(world.json({"list", "--since", "1h"}).size() == 3);
  CHECK(world.json({"list", "--until", "2001-01-01"}).empty());
  const Result vague_time = world.audit({"list", "--since", "soon"});
  CHECK_STATUS(vague_time, 125);
  CHECK_HAS(vague_time.err, "takes a time or an age");
  const Result vague_choice = world.audit({"cleanup"});
  CHECK_STATUS(vague_choice, 125);
  CHECK_HAS(vague_choice.err, "which runs to remove");
  CHECK(world.json({"cleanup", "--older-than", "1d"})["removed"].empty());
  CHECK(world.json({"cleanup", "--all", "--dry-run"})["removed"].size() == 3);
  world.bare("echo >> " + world.store.events(second));
  const Json cleaned = world.json({"cleanup", "--keep", "1"});
  CHECK(cleaned["removed"] == Json{first});
  CHECK(cleaned["kept_as_evidence"] == Json{second});
  CHECK_STATUS(world.audit({"cleanup", "--keep", "1", "--force"}), 0);
  CHECK(world.store.run_ids().size() == 1);
  CHECK_STATUS(world.audit({"verify", "--all"}), 0);
  CHECK(world.json({"verify", first})["runs"][0]["status"] == "pruned");
}

TEST_CASE("cleanup takes ids, and removes the caches of deleted workspaces", "[user-only]") {
  const Audited world;
  const std::string first = world.record({"--name", "first"});
  const std::string second = world.record({"--workdir", world.outside});
  CHECK_HAS(world.audit({"cleanup", "first", "--all"}).err, "usage");
  CHECK_HAS(world.audit({"cleanup", "first", "typo"}).err, "no-such-run");
  CHECK(world.json({"cleanup", "first"})["removed"] == Json{first});
  CHECK(world.store.run_ids() == Strings{second});
  CHECK_STATUS(world.audit({"verify", "--all"}), 0);
  remove_tree(world.outside);
  CHECK(world.json({"cleanup", "--keep", "5"})["removed_caches"] == Json{world.outside});
  CHECK(Json::parse(world.cordon({"cache", "list", "--json"}).out).size() == 1);
}

TEST_CASE("the last run is the one that ran last, whatever the clock said", "[user-only]") {
  const Audited world;
  need_program("faketime");
  skip_if_sanitized("ASan cannot start under faketime");
  CHECK_STATUS(world.bare("faketime -f +1d cordon run --rollback -- touch first"), 0);
  const std::string first = world.store.run_ids().at(0);
  const std::string second = world.record({"--rollback"}, "touch second");
  REQUIRE(second < first);
  CHECK(world.json({"show", "--last"})["id"] == second);
  CHECK(world.json({"verify", "--last"})["runs"][0]["id"] == second);
  CHECK(world.json({"cleanup", "--keep", "1"})["removed"] == Json{first});
  CHECK_STATUS(world.cordon({"undo", "--yes"}), 0);
  CHECK(world.bare("ls").out == "first\n");
  CHECK_HAS(world.cordon({"rollback", "cleanup", "--keep", "1", "--dry-run"}).out, first);
}

TEST_CASE("a want of descriptors sets no ledger aside", "[user-only]") {
  skip_if_sanitized("UBSan needs descriptors of its own");
  const Audited world;
  world.record();
  for (int limit = 4; limit < 24; ++limit) {
    const std::string limited = "prlimit --nofile=" + std::to_string(limit) + " cordon ";
    INFO(limited);
    if (limit < 10)
      CHECK_LACKS(world.bare(limited + "audit verify --all; " + limited + "audit repair").out, "TAMPERED");
    CHECK_LACKS(world.bare(limited + "run -- true").err, "damaged");
  }
  CHECK_STATUS(world.audit({"repair"}), 0);
  CHECK(world.json({"verify", "--all"})["ledger"]["status"] == "intact");
  CHECK_STATUS(world.audit({"verify", "--all", "--accept-sealed"}), 0);
}

TEST_CASE("a version 1 record still verifies and reads, and its text stays text", "[user-only]") {
  const Audited world;
  const std::string fixture = source_path("tests/data/audit-v1");
  const std::string key = fixture + "/signer.pub";
  world.bare("mkdir -p -m 700 " + world.state + " && cp -r " + fixture + "/audit " + world.state);
  CHECK_STATUS(world.audit({"verify", "--all", "--accept-sealed", "--public-key-file", key, "--checkpoint",
                            fixture + "/head.note"}),
               0);
  CHECK_STATUS(world.audit({"verify", "--bundle", fixture + "/run.bundle", "--public-key-file", key}), 0);
  CHECK_STATUS(world.audit({"verify", "--proof", fixture + "/event.proof", "--public-key-file", key}), 0);
  const Json last = world.json({"list"}).at(1);
  CHECK(last["tool_launches"]["git"] == 2);
  CHECK(last["denial_count"] == 40);
  CHECK_HAS(world.audit({"show", "--events"}).out, "caf\\xe9\\x1b[2J<script>");
  CHECK_HAS(world.audit({"tail", "-n", "3"}).out, "colour=blue");
  const std::string page = world.audit({"report", "--last"}).out;
  CHECK_HAS(page, "&#60;script&#62;");
  CHECK_LACKS(page, "<script");
}

TEST_CASE("a bundle passes through a pipe, and one that was converted as text says so", "[user-only]") {
  const World world;
  CHECK_STATUS(world.run({"--name", "nightly"}, "true"), 0);
  CHECK_STATUS(world.bare("cordon audit export nightly -o - | cordon audit verify --bundle -"), 0);
  CHECK_STATUS(world.bare("cordon audit checkpoint --json > head && cordon audit verify --checkpoint head"), 0);
  const std::string path = nlohmann::json::parse(world.cordon({"audit", "export", "--last", "--json"}).out).at("path");
  for (const std::string change : {"s/$/\\r/", "1s/^/\\xef\\xbb\\xbf/"}) {
    const Result result = world.bare("sed '" + change + "' " + path + " | cordon audit verify --bundle -");
    CHECK_STATUS(result, 1);
    CHECK_HAS(result.err, "bundle-converted");
  }
}

}  // namespace cordon::test
