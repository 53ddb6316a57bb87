#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <random>
#include <span>
#include <thread>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/ledger.h"
#include "audit/read/summary.h"
#include "audit/redact.h"
#include "audit/verify/proof.h"
#include "audit/write/digest_cache.h"
#include "audit/write/recorder.h"
#include "audit/write/upkeep.h"
#include "base/error.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Leaves = std::span<const std::string>;
constexpr auto kAll = VerifyRequest::Runs::all;

// RFC 9162, sections 2.1.1 and 2.1.3.1, word for word.
std::size_t split_point(std::size_t size) {
  std::size_t k = 1;
  while (2 * k < size) k *= 2;
  return k;
}

Hash naive_root(Leaves leaves) {
  if (leaves.empty()) return Sha256().finish();
  if (leaves.size() == 1) return Sha256().add(std::string(1, '\0') + leaves[0]).finish();
  const std::size_t k = split_point(leaves.size());
  return Sha256()
      .add("\x01")
      .add(bytes_of(naive_root(leaves.first(k))))
      .add(bytes_of(naive_root(leaves.subspan(k))))
      .finish();
}

std::vector<Hash> naive_path(std::size_t index, Leaves leaves) {
  if (leaves.size() == 1) return {};
  const std::size_t k = split_point(leaves.size());
  auto path = index < k ? naive_path(index, leaves.first(k)) : naive_path(index - k, leaves.subspan(k));
  path.push_back(naive_root(index < k ? leaves.subspan(k) : leaves.first(k)));
  return path;
}

Event denial(const std::string& target, int pid = 1) {
  Event event("denial");
  return event.text("operation", "write").text("target", target).number("pid", pid).text("rule", "write-fence");
}

struct Records : World {
  AuditStore store{state};

  RunDescription describe() const {
    return {.id = new_run_id(), .state_dir = state, .argv = {"true"}, .executable = "/bin/true", .policy_json = "{}"};
  }

  std::string record(int events = 0) const {
    const RunDescription description = describe();
    const auto recorder = Recorder::start(description);
    for (int i = 0; i < events; ++i) recorder->record(denial(fmt::format("/etc/{}", i)));
    REQUIRE(recorder->finish(0) == Strings{});
    return description.id;
  }

  // Left as a kill would leave it: two events after its checkpoint.
  std::string abandon() const {
    const RunDescription description = describe();
    const auto recorder = Recorder::start(description);
    REQUIRE(eventually([&] { return exists(store.checkpoint(description.id)); }));
    recorder->record(denial("/late"));
    recorder->record(denial("/later"));
    return description.id;
  }

  Verification verify(const VerifyRequest& request = {.runs = kAll}) const {
    return verify_audit(store, KeyRing(store.keys()), request);
  }

  void overwrite(const std::string& path, const std::string& content) const {
    const Fd file = open_path(path, O_WRONLY | O_CREAT, 0600);
    REQUIRE((write_all(file.get(), content) && ::ftruncate(file.get(), static_cast<off_t>(content.size())) == 0));
  }

  // Flips a bit at places all over the file, cuts it, extends it and removes it.
  void mutate(const std::string& path, const std::function<bool()>& passes) const {
    const std::string original = read(path);
    std::mt19937 random(1);
    const std::size_t dense = std::min(original.size(), original.find("   "));
    std::vector<std::string> mutants{"", original.substr(0, original.size() - 1), original + "\n", original + "x"};
    for (std::size_t at = random() % 7; at < original.size(); at += at < dense ? 1 + random() % 24 : 900) {
      mutants.push_back(original);
      mutants.back()[at] = static_cast<char>(original[at] ^ (1 << (random() % 8)));
    }
    for (const std::string& mutant : mutants) {
      overwrite(path, mutant);
      INFO(path << "\n" << printable(trim(mutant)));
      REQUIRE_FALSE(passes());
    }
    ::unlink(path.c_str());
    CHECK_FALSE(passes());
    overwrite(path, original);
    REQUIRE(passes());
  }
};

}  // namespace

TEST_CASE("the tree and its proofs are those of RFC 9162") {
  CHECK(hex_of(MerkleTree().root()) == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  std::mt19937 random(1);
  Strings leaves;
  MerkleTree tree;
  for (std::size_t size = 1; size <= 130; ++size) {
    leaves.emplace_back(random() % 100, static_cast<char>(size));
    leaves.back() += std::to_string(size);
    tree = *MerkleTree::resume(tree.size(), tree.peaks());
    tree.append(leaf_hash(leaves.back()));
    REQUIRE(tree.root() == naive_root(leaves));
    for (std::size_t index = 0; index < size; index += size < 20 ? 1 : 1 + random() % 30) {
      PathBuilder builder(index, size);
      for (const std::string& leaf : leaves) builder.append(leaf_hash(leaf));
      std::vector<Hash> path = builder.path();
      const Hash leaf = leaf_hash(leaves[index]);
      REQUIRE(path == naive_path(index, leaves));
      REQUIRE(root_from_path(leaf, index, size, path) == tree.root());
      REQUIRE(root_from_path(leaf, index + 1, size, path) != tree.root());
      path.push_back(leaf);
      REQUIRE_FALSE(root_from_path(leaf, index, size, path));
    }
  }
}

TEST_CASE("secrets are redacted and the rest is kept") {
  const auto line = [](const Strings& argv) { return join(redact_argv(argv), " "); };
  CHECK(line({"x", "--api-key", "hunter2", "--token=a b", "next"}) == "x --api-key [redacted] --token=[redacted] next");
  CHECK(line({"curl", "-H", "Authorization: Bearer abc", "-u", "me:pw"}) ==
        "curl -H Authorization: [redacted] -u me:[redacted]");
  CHECK(line({"DB_PASSWORD='a b' run --secret x; curl -H \"X-Api-Key: k\" -d '{\"apiKey\": \"k\"}'"}) ==
        "DB_PASSWORD='[redacted]' run --secret [redacted]; curl -H \"X-Api-Key: [redacted]\" -d '{\"apiKey\": "
        "\"[redacted]\"}'");
  CHECK(redact_text("https://me:p@ss@h.test/a?q=1&access_token=t#sig=s") ==
        "https://[redacted]@h.test/a?q=1&access_token=[redacted]#sig=[redacted]");
  CHECK(redact_url("/v1?key=abc&page=2") == "/v1?key=[redacted]&page=2");
  CHECK(redact_text("a ghp_" + std::string(36, 'x') + " b") == "a ghp_[redacted] b");
  const Strings harmless{"git",
                         "--author=Al",
                         "--max-tokens",
                         "9",
                         "--token-file",
                         "/a",
                         "--no-auth",
                         "b",
                         "-u",
                         "origin",
                         "ssh://git@h.test/r",
                         "npm_config_registry_url=x",
                         "/src/task-runner-for-everything-2",
                         "--key",
                         "3",
                         "hf_model_2024_checkpoint.bin"};
  CHECK(redact_argv(harmless) == harmless);
}

TEST_CASE("any bytes make one line of JSON, and come back whole") {
  std::mt19937 random(2);
  const Strings pieces{"\"",
                       "\\",
                       "\n",
                       "\xff",
                       "\xc3\xa9",
                       "://",
                       "@",
                       "?token=",
                       "&",
                       "--password",
                       " ",
                       ":",
                       "=",
                       "'",
                       "-u",
                       "sk-ant-0123456789abcdefgh",
                       "a",
                       std::string(1, '\0'),
                       "eyJ0123456789abcdefgh."};
  for (int round = 0; round < 3000; ++round) {
    std::string bytes;
    for (auto count = random() % 10; count > 0; --count) bytes += pieces[random() % pieces.size()];
    REQUIRE(bytes_from_json(nlohmann::ordered_json::parse(quote_bytes(bytes))) == bytes);
    REQUIRE(from_base64(to_base64(bytes)) == bytes);
    const std::string line =
        Chain().next_line(Event("x").argv("a", {bytes, bytes}).url("u", bytes).json("j", quote_bytes(bytes)));
    INFO(line);
    REQUIRE(line.find('\n') == line.size() - 1);
    REQUIRE(parse_object(line).is_object());
  }
  CHECK(parse_object("{\"a\":" + std::string(100000, '[') + std::string(100000, ']') + "}").is_null());
}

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

}  // namespace cordon::test
