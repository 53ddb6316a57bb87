// A power cut is a copy of a loop-mounted ext4 image, taken without a sync and mounted in its place.
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <random>

#include <nlohmann/json.hpp>

#include "audit/disk.h"
#include "audit/store.h"
#include "base/path.h"
#include "tests/support/tree_image.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

// Its HOME is the image, in a mount namespace of its own.
class Machine : public World {
 public:
  Machine() {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        ::access("/dev/loop-control", W_OK) != 0) {
      skip("cannot mount a loop device");
    }
    environment["PATH"] += ":/usr/sbin:/sbin";
    tool({"mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-N", "1024", "-E", "lazy_itable_init=0", image_, "16M"});
    mount();
    make_directories(workspace);
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() { ::umount2(home.c_str(), MNT_DETACH); }

  AuditStore store{state};

  void sync() const { REQUIRE(::syncfs(open_path(home, O_RDONLY).get()) == 0); }

  // A write that is under way would tear a copy.
  std::string disk() const {
    std::string copy;
    for (std::string next; (next = read_file(image_, 1 << 25)) != copy;) copy = std::move(next);
    return copy;
  }

  void start_from(const std::string& disk) const {
    REQUIRE(::umount2(home.c_str(), MNT_DETACH) == 0);
    replace_file(image_, disk);
    mount();
  }

  // The kernel writes files back in any order.
  void write_back_some(std::mt19937& random) const {
    for (const std::string& path : split(execute({"find", home, "-type", "f"}).out, '\n')) {
      if (random() % 4 == 0) sync_path(path);
    }
  }

  Json json(Strings arguments) const {
    arguments.emplace_back("--json");
    const Result result = cordon(arguments);
    INFO(result);
    REQUIRE(Json::accept(result.out));
    return Json::parse(result.out);
  }

 private:
  void tool(const Strings& argv) const {
    Launch elsewhere = launch(argv);
    elsewhere.cwd = root;
    const Result result = Process(elsewhere).wait();
    INFO(result);
    REQUIRE(result.status == 0);
  }

  void mount() const { tool({"mount", "-o", "loop,commit=600", image_, home}); }

  std::string image_ = root + "/disk.img";
};

// `logs` are the runs' logs as they stood in memory.
void check_records(const Machine& machine, const std::map<std::string, std::string>& logs, const Strings& allowed) {
  const Json verified = machine.json({"audit", "verify", "--all"});
  INFO(verified.dump(1));
  CHECK(std::ranges::count(allowed, verified["ledger"]["status"].get<std::string>()) == 1);
  for (const Json& run : verified["runs"]) {
    CHECK(std::ranges::count(allowed, run["status"].get<std::string>()) == 1);
    const auto log = logs.find(run["id"]);
    if (run["status"] == "intact" && log != logs.end())
      CHECK(machine.read(machine.store.events(log->first)) == log->second);
  }
}

// Success must mean that all is back, and a run that had ended must give it.
void check_rollback(const Machine& machine, const std::string& before, std::size_t runs_ended) {
  const Json runs = machine.json({"rollback", "list"});
  INFO(runs.dump(1));
  CHECK(runs.size() >= runs_ended);
  bool all_restored = true;
  for (std::size_t i = runs.size(); i-- > 0;) {
    const Result verified = machine.cordon({"rollback", "verify", runs[i]["id"]});
    const Result restored = machine.cordon({"rollback", "restore", runs[i]["id"], "--yes"});
    INFO(verified << restored);
    if (i < runs_ended) CHECK(verified.status == 0);
    if (i < runs_ended && all_restored) CHECK(restored.status == 0);
    if (verified.status != 0) CHECK(restored.status != 0);
    CHECK_LACKS(verified.out, "damaged");
    all_restored = all_restored && restored.status == 0;
  }
  if (all_restored) CHECK(tree_image(machine.workspace, false) == before);
}

void play_round(const Machine& machine, unsigned seed) {
  std::mt19937 random(seed);
  machine.bare("rm -rf ./*; cordon rollback cleanup --all");
  for (const char* name : {"a", "b", "dir/c"}) machine.write(name, std::string(1 + random() % 40000, name[0]));
  machine.sync();
  const std::string before = tree_image(machine.workspace, false);

  const std::string change =
      "echo $$ >> a; echo $$ > b; sleep 0.0$(($$ % 5)); mv dir dir$$ && mv dir$$ dir; rm -f dir/c; touch $$";
  const bool saves = seed % 3 != 2;
  const auto runs =
      machine.start({"sh", "-c", "echo begun; while :; do cordon run --silent $0 -- sh -c \"$1\"; echo ended; done",
                     saves ? "--rollback" : "", saves ? change : "true"});
  runs->expect("begun");
  for (auto whole = random() % 3; whole > 0; --whole) runs->expect("ended");
  ::usleep(static_cast<unsigned>(random() % 120000));
  ::kill(-runs->pid(), SIGKILL);
  const std::size_t ended = split(runs->wait().out, '\n').size() - 1;
  REQUIRE(eventually([&] {
    return std::ranges::none_of(machine.store.run_ids(),
                                [&](const std::string& id) { return machine.store.is_running(id); });
  }));
  std::map<std::string, std::string> logs;
  for (const std::string& id : machine.store.run_ids())
    logs[id] = try_read_file(machine.store.events(id), 1 << 24).value_or("");
  if (seed % 4 != 3) machine.write_back_some(random);
  machine.start_from(machine.disk());

  check_records(machine, logs, {"intact", "interrupted", "sealed", "lost"});
  if (saves) check_rollback(machine, before, ended);
  const Result next = machine.run({}, "true");
  CHECK_STATUS(next, 0);
  CHECK_LACKS(next.err, "damaged");
  check_records(machine, logs, {"intact", "sealed", "lost"});
  CHECK_STATUS(machine.cordon({"audit", "verify", "--last"}), 0);
  CHECK_STATUS(machine.cordon({"audit", "list"}), 0);
}

}  // namespace

TEST_CASE("a power cut at a random moment gives no false intact and no tampered", "[root-only]") {
  const char* wanted = std::getenv("CORDON_TEST_SEEDS");  // FIRST,COUNT for a longer search
  const Strings range = split(wanted != nullptr ? wanted : "0,12", ',');
  std::optional<Machine> machine;
  for (unsigned long seed = std::stoul(range[0]); seed < std::stoul(range[0]) + std::stoul(range.at(1)); ++seed) {
    INFO("seed " << seed);
    // Every fourth cut is that of a first run.
    if (!machine || seed % 4 == 0) machine.emplace();
    play_round(*machine, static_cast<unsigned>(seed));
  }
}

TEST_CASE("a power cut in a quiet run keeps the originals, and the records before it", "[root-only]") {
  const Machine machine;
  machine.write("notes", "the original");
  machine.sync();
  CHECK_STATUS(machine.run({"--name", "short"}, "true"), 0);
  const auto run = machine.start(run_argv({"--rollback"}, {"sh", "-c", "echo new > notes; echo changed; cat"}));
  run->expect("changed");
  REQUIRE(eventually([&] { return contains(machine.read(machine.store.anchor()), R"("size":1,)"); }));
  const std::string disk = machine.disk();
  run->wait();
  machine.start_from(disk);

  CHECK_STATUS(machine.cordon({"audit", "verify", "short"}), 0);
  const Json quiet = machine.json({"audit", "verify", "--last"})["runs"][0];
  CHECK(quiet["status"] == "interrupted");
  CHECK(quiet["proven_events"] >= 4);
  CHECK(machine.json({"rollback", "verify", "--last"})["status"] == "lost");
  const Result restored = machine.cordon({"rollback", "restore", "--last", "--yes"});
  CHECK_STATUS(restored, 1);
  CHECK_HAS(restored.err, "power cut");
  CHECK(machine.read("notes") == "the original");
}

TEST_CASE("a checkpoint that was handed out survives a power cut", "[root-only]") {
  const Machine machine;
  CHECK_STATUS(machine.run({}, "true"), 0);
  const std::string note = machine.write(machine.outside + "/note", machine.cordon({"audit", "checkpoint"}).out);
  CHECK_STATUS(machine.run({}, "true"), 0);
  sync_path(machine.store.ledger_head());
  machine.start_from(machine.disk());
  CHECK(machine.json({"audit", "verify", "--all"})["ledger"]["status"] == "interrupted");
  const Json lost = machine.json({"audit", "repair"})["lost"];
  REQUIRE(lost.size() == 1);
  CHECK_STATUS(machine.cordon({"audit", "verify", "--all", "--accept-sealed"}), 1);
  CHECK_HAS(machine.cordon({"audit", "export", lost[0], "-o", "-"}).err, "audit-lost");
  CHECK_STATUS(machine.cordon({"audit", "cleanup", lost[0]}), 0);
  CHECK_STATUS(machine.cordon({"audit", "verify", "--all", "--checkpoint", note}), 0);
}

TEST_CASE("cleanup frees a full disk", "[root-only]") {
  const Machine machine;
  machine.write("saved", std::string(100000, 'x'));
  for (int i = 0; i < 4; ++i) CHECK_STATUS(machine.run({"--rollback"}, "echo >> saved"), 0);
  const std::string fill = "cat /dev/zero >> filler; sync filler; while head -c 4096 /dev/zero >> filler; do :; done";
  CHECK_HAS(machine.bare(fill).err, "No space left");
  CHECK(machine.json({"audit", "cleanup", "--keep", "1"})["removed"].size() == 3);
  CHECK_STATUS(machine.cordon({"audit", "verify", "--all"}), 0);
  machine.bare(fill);
  CHECK(machine.json({"rollback", "cleanup", "--all"})["removed"].size() == 4);
}

}  // namespace cordon::test
