// The journal and the restore, driven through the hooks as the supervisor drives them.
#include <sys/resource.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <csignal>
#include <random>

#include "base/path.h"
#include "rollback/diff.h"
#include "rollback/journal.h"
#include "rollback/restore.h"
#include "tests/support/tree_image.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

// Makes random changes among few names, so that they collide often.
class Vandal {
 public:
  Vandal(const World& world, unsigned seed) : world_(world), random_(seed) {}

  RollbackJournal* journal = nullptr;
  bool dies_in_a_rename = false;

  unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }

  std::string pick(bool may_be_outside) {
    while (true) {
      std::string path = may_be_outside && below(8) == 0 ? world_.outside : world_.workspace;
      do {
        path += std::array{"/a", "/b", "/c\xff"}.at(below(3));
      } while (below(4) != 0 && is_directory(path) && !read_link(path));
      if (canonical_path(parent_path(path)) == parent_path(path)) return path;
    }
  }

  void act() {
    change();
    if (journal != nullptr) journal->after_call();
  }

  void let_go() { held_.reset(); }

 private:
  void change() {
    const std::string path = pick(journal != nullptr);
    const unsigned action = below(journal != nullptr ? 20 : 11);
    if (action >= 14) return rename(path, pick(true), action >= 18);
    announce(path);
    const char* name = path.c_str();
    const bool is_link = read_link(path).has_value();
    if (action < 3) ::mkdir(name, 0755);
    if (action >= 3 && action < 6) {
      const int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | (below(2) == 0 ? O_TRUNC : O_APPEND);
      held_ = open_path(path, flags, 0644);
    }
    if (held_) write_all(held_.get(), std::to_string(below(100)));
    if (action == 6)
      std::ignore = below(4) == 0 ? ::mkfifo(name, 0600) : ::symlink((world_.home + "/bait").c_str(), name);
    if (action == 7 && !is_link)
      ::chmod(name, std::array<mode_t, 7>{0755, 0700, 0750, 0555, 0300, 0600, 0}.at(below(journal != nullptr ? 7 : 4)));
    if (action == 8) ::lsetxattr(name, "user.note", "abc", below(4), 0);
    if (action == 9 || action == 10) link(path, pick(false));
    if (action == 11 || action == 12) ::remove(name);
    if (action == 13) remove_all(path);
  }

  bool is_tracked(const std::string& path) const { return is_within(path, world_.workspace); }

  void announce(const std::string& path) const {
    if (journal != nullptr && is_tracked(path) && journal->before_change(path) != 0) ::_exit(3);
  }

  void link(const std::string& from, const std::string& to) const {
    const auto status = link_status_of(from);
    announce(to);
    if (status && S_ISREG(status->st_mode)) std::ignore = ::link(from.c_str(), to.c_str());
  }

  void remove_all(const std::string& path) const {
    for (const std::string& name : read_link(path) ? Strings{} : list_directory(path))
      remove_all(join_path(path, name));
    announce(path);
    ::remove(path.c_str());
    journal->after_call();
  }

  void rename(const std::string& from, const std::string& to, bool exchange) {
    if (journal->before_rename(from, is_tracked(from), to, is_tracked(to), exchange) != 0) ::_exit(4);
    if (dies_in_a_rename && below(20) == 0) ::raise(SIGKILL);
    const bool done = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), exchange ? RENAME_EXCHANGE : 0) == 0;
    if (dies_in_a_rename && below(20) == 0) ::raise(SIGKILL);
    journal->after_rename(done);
  }

  const World& world_;
  std::mt19937 random_;
  Fd held_;  // stays open for writing across later changes
};

// Returns the wait status. A positive delay ends it with SIGKILL.
int in_child(unsigned microseconds, const std::function<void()>& work) {
  const pid_t pid = ::fork();
  if (pid == 0) {
    try {
      work();
    } catch (...) {
      ::_exit(5);
    }
    ::_exit(0);
  }
  if (microseconds > 0) {
    ::usleep(microseconds);
    ::kill(pid, SIGKILL);
  }
  int status = 0;
  ::waitpid(pid, &status, 0);
  return status;
}

// Returns the problems.
std::string undo(const World& world, std::size_t turn, const Strings& paths = {}) {
  const auto record = RollbackRecord::load(world.state, "run", RollbackRecord::Purpose::restore);
  Baseline baseline(*record, turn);
  const Changes plan = select_changes(baseline, find_changes(baseline), paths);
  std::string problems;
  for (const auto& problem : restore(*record, baseline, plan, {paths}).problems) {
    problems += printable(problem.path) + ": " + problem.cause + "\n";
  }
  return problems;
}

// The tree at the start of each turn. They are kept in files, since the process that saw them may be killed.
class Moments {
 public:
  explicit Moments(const World& world) : world_(world) {}

  std::size_t turns() const { return RollbackRecord::load(world_.state, "run")->turns().size(); }
  void note(std::size_t turn) const { replace_file(file(turn), tree_image(world_.workspace)); }
  std::string at(std::size_t turn) const { return read_file(file(turn), 1 << 24); }
  std::size_t pick(Vandal& vandal) const {
    for (const auto count = static_cast<unsigned>(turns());;) {
      if (const std::size_t turn = vandal.below(count); exists(file(turn))) return turn;
    }
  }

  // The restore is a turn too. Returns what went wrong.
  std::string go_back(std::size_t turn) const {
    note(turns());
    std::string problems = undo(world_, turn);
    const std::string now = tree_image(world_.workspace);
    if (problems.empty()) problems = still_listed(turn);
    if (problems.empty() && now == at(turn)) return "";
    return fmt::format("back to turn {} of {}:\n{}wanted:\n{}found:\n{}journal:\n{}", turn, turns(), problems, at(turn),
                       now, world_.read(world_.state + "/rollback/run/journal.ndjson"));
  }

 private:
  std::string still_listed(std::size_t turn) const {
    const auto record = RollbackRecord::load(world_.state, "run");
    Baseline baseline(*record, turn);
    std::string text;
    for (const Change& change : find_changes(baseline))
      text += fmt::format("still listed: {} {}\n", name_of(change.kind), printable(change.path));
    return text;
  }

  std::string file(std::size_t turn) const { return fmt::format("{}/moment-{}", world_.root, turn); }

  const World& world_;
};

void play_run(const World& world, Vandal& vandal, const Moments& moments, bool with_turns) {
  const auto journal = RollbackJournal::start(world.state, {.id = "run", .workspace = world.workspace});
  vandal.journal = journal.get();
  for (unsigned count = 5 + vandal.below(80); count > 0; --count) {
    vandal.act();
    const unsigned dice = with_turns ? vandal.below(30) : 30;
    if (dice < 3) moments.note(journal->mark({.kind = Turn::Kind::mark}));
    if (dice == 4) {
      const std::size_t turn = moments.pick(vandal);
      journal->lend([&] { in_child(500 + vandal.below(6000), [&] { undo(world, turn); }); });
    }
    if (dice != 3) continue;
    journal->lend([&] {
      const std::string fault = moments.go_back(moments.pick(vandal));
      if (fault.empty()) return;
      replace_file(world.root + "/fault", fault);
      ::_exit(6);
    });
  }
  journal->finish();
}

void play_round(unsigned seed) {
  const World world;
  world.write(world.home + "/bait/a", "symlinks lead here");
  const std::string bait = tree_image(world.home + "/bait");
  Vandal vandal(world, seed);
  for (int i = 0; i < 40; ++i) vandal.act();
  vandal.let_go();
  const std::string chosen = vandal.pick(false);
  const std::string chosen_before = tree_image(chosen, false);
  const Moments moments(world);
  moments.note(0);
  const int status = in_child(0, [&] {
    vandal.dies_in_a_rename = seed % 3 == 0;
    play_run(world, vandal, moments, seed % 5 != 0);
  });
  const auto check = [](const std::string& fault) {
    std::fputs(fault.c_str(), stderr);
    REQUIRE(fault.empty());
  };
  check(try_read_file(world.root + "/fault", 1 << 24).value_or(""));
  REQUIRE((status == 0 || status == SIGKILL));
  if (seed % 4 == 1) {
    CHECK(undo(world, 0, {chosen}) == "");
    CHECK(tree_image(chosen, false) == chosen_before);
  }
  for (unsigned tries = seed % 4 == 2 ? 4 : 0; tries > 0; --tries) {
    in_child(500 + vandal.below(6000), [&, turn = moments.pick(vandal)] { undo(world, turn); });
  }
  for (int i = 0; i < 2; ++i) check(moments.go_back(moments.pick(vandal)));
  check(moments.go_back(0));
  CHECK(tree_image(world.home + "/bait") == bait);
}

std::string apply_diff(const Strings& lines, const std::string& before) {
  const Strings old = split(before, '\n');
  std::string result;
  std::size_t at = 0;
  for (const std::string& line : lines) {
    if (line.starts_with("@@")) {
      const std::size_t first = std::stoul(line.substr(4));
      const bool is_empty = contains(line.substr(0, line.find('+')), ",0");
      while (at < first - (is_empty ? 0 : 1)) result += old.at(at++) + "\n";
      continue;
    }
    if (line[0] != '+') REQUIRE(old.at(at++) == line.substr(1));
    if (line[0] != '-') result += line.substr(1) + "\n";
  }
  while (at < old.size()) result += old[at++] + "\n";
  return result;
}

}  // namespace

TEST_CASE("random changes, marks and live restores are undone to any turn, whatever is killed") {
  const char* wanted = std::getenv("CORDON_TEST_SEEDS");  // FIRST,COUNT for a longer search
  const Strings range = split(wanted != nullptr ? wanted : "0,40", ',');
  for (unsigned long i = 0; i < std::stoul(range.at(1)); ++i) {
    const auto seed = static_cast<unsigned>(std::stoul(range[0]) + i);
    INFO("seed " << seed);
    play_round(seed);
  }
}

TEST_CASE("renaming a directory saves none of its files", "[user-only]") {
  const World world;
  for (int i = 0; i < 50; ++i) world.write(fmt::format("big/{}", i), "content");
  const auto journal = RollbackJournal::start(world.state, {.id = "run", .workspace = world.workspace});
  const std::string from = world.workspace + "/big";
  REQUIRE(journal->before_rename(from, true, from + "2", true, false) == 0);
  journal->after_rename(::rename(from.c_str(), (from + "2").c_str()) == 0);
  journal->after_call();
  CHECK(journal->finish().change_count == 1);
  CHECK_FALSE(exists(journal->directory() + "/objects"));
  CHECK(split(world.read(journal->directory() + "/journal.ndjson"), '\n').size() < 15);
}

TEST_CASE("equal contents are stored once, within a run and across runs", "[user-only]") {
  const World world;
  const std::string content(100000, 'x');
  for (const char* id : {"one", "two"}) {
    const auto journal = RollbackJournal::start(world.state, {.id = id, .workspace = world.workspace});
    CHECK(journal->before_change(world.write("a", content)) == 0);
    CHECK(journal->before_change(world.write("b", content)) == 0);
    CHECK(journal->finish().change_count == 0);
  }
  const Strings objects = list_directory(world.state + "/rollback/two/objects");
  REQUIRE(objects.size() == 1);
  CHECK(same_file(*status_of(world.state + "/rollback/one/objects/" + objects[0]),
                  *status_of(world.state + "/rollback/two/objects/" + objects[0])));
}

TEST_CASE("a change is refused while its old content cannot be saved", "[user-only]") {
  const World world;
  const std::string big = world.write("big", std::string(100000, 'x'));
  const std::string small = world.write("small", "x");
  const int status = in_child(0, [&] {
    const rlimit limit{50000, 50000};
    ::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &limit);
    const auto journal = RollbackJournal::start(world.state, {.id = "run", .workspace = world.workspace});
    ::_exit(journal->before_change(big) == EFBIG && journal->before_change(big) == EFBIG &&
                    journal->before_change(small) == 0
                ? 0
                : 1);
  });
  CHECK(status == 0);
  CHECK(list_directory(world.state + "/rollback/run/objects").size() == 1);
}

TEST_CASE("a line of the journal gives back any path and state", "[user-only]") {
  std::mt19937 random(5);
  const auto bytes = [&] {
    const std::array<const char*, 8> pieces{
        "a", "\"", "\\", "\xff", "\n", " ", R"(,"state":")", R"(,"by_others":true)"};
    std::string text = "/";
    for (auto count = random() % 5; count > 0; --count) text += pieces.at(random() % pieces.size());
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const std::string path = bytes();
    const bool by_others = random() % 2 == 0;
    const FileState state{.mode = S_IFLNK,
                          .size = random(),
                          .modified = {-1, 5},
                          .inode = "1@2.3",
                          .target = bytes(),
                          .xattrs = {{bytes(), bytes().substr(1)}}};
    const std::string line = before_line(path, state, by_others) + "}";
    INFO(printable(line));
    REQUIRE(path_in_line(line) == path);
    REQUIRE(is_by_others(line) == by_others);
    REQUIRE(before_line(path, state_in_line(line), by_others) + "}" == line);
  }
}

TEST_CASE("a diff turns the old text into the new", "[user-only]") {
  std::mt19937 random(7);
  for (int round = 0; round < 300; ++round) {
    std::string before;
    std::string after;
    for (auto lines = random() % 40; lines > 0; --lines) {
      const std::string line = std::to_string(random() % 6) + "\n";
      if (random() % 8 != 0) before += line;
      if (random() % 8 != 0) after += line;
    }
    CHECK(apply_diff(unified_diff(before, after), before) == after);
  }
  CHECK(unified_diff("a\nb", "a\nc\n") == Strings{"@@ -1,2 +1,2 @@", " a", "-b", "\\ No newline at end of file", "+c"});
  CHECK(unified_diff("a\nb\nc\nd\n", "x\nb\nc\ny\n").size() == 7);
}

}  // namespace cordon::test
