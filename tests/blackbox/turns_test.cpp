#include <csignal>

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "tests/support/live.h"
#include "tests/support/live_shell.h"
#include "tests/support/netns.h"
#include "tests/support/tree_image.h"

namespace cordon::test {
namespace {

using Json = nlohmann::json;

const Strings kRollback{"--rollback"};
const Strings kUndo{"undo", "--yes"};

Strings back_to(std::size_t turn) {
  return {"rollback", "restore", "--last", "--yes", "--to", std::to_string(turn)};
}

std::uint64_t stored_bytes(const World& world) {
  return std::stoull(world.bare("du -sB1 " + world.state + "/rollback").out);
}

}  // namespace

TEST_CASE("each of Claude Code's turns can be undone, and its transcript stays", "[user-only]") {
  NetworkLab world;
  world.environment["PATH"] +=
      ":" + std::string(parent_path(need_program("claude"))) + ":" + std::string(parent_path(need_program("node")));
  world.init_git();
  world.write("src/main.c", "one\n");
  world.write("old", "old\n");
  const Strings prompts{"first: edit it", "second: commit it", "third: move it"};
  const Strings commands{"sed -i s/one/two/ src/main.c; rm old",
                         "echo three >> src/main.c; git add -A; git commit -qm x",
                         "mv src lib; chmod 700 lib; ln -s lib/main.c link"};
  Json steps = Json::array();
  for (std::size_t i = 0; i < prompts.size(); ++i)
    steps.push_back({"bash", {{"command", commands[i]}, {"description", "task"}}, prompts[i]});
  const auto model = world.start({"python3", source_path("tests/data/mock_asking_model.py"), world.root, steps.dump()});
  world.environment.insert({{"ANTHROPIC_BASE_URL", "http://127.0.0.1:" + model->read_line()},
                            {"ANTHROPIC_API_KEY", "made-up-key"},
                            {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"}});
  const auto agent =
      world.start(run_argv(kRollback, {"claude", "-p", "--input-format", "stream-json", "--output-format",
                                       "stream-json", "--verbose", "--dangerously-skip-permissions"}));
  const auto ask = [&](const std::string& prompt) {
    agent->send(Json{{"type", "user"}, {"message", {{"role", "user"}, {"content", prompt}}}}.dump() + "\n");
    agent->expect(R"("type":"result")");
  };
  // The agent's own `git status` may refresh the index at any time.
  const auto tree = [&] {
    Strings lines = split(tree_image(world.workspace), '\n');
    std::erase_if(
        lines, [](const std::string& line) { return line.starts_with("/.git ") || line.starts_with("/.git/index "); });
    return join(lines, "\n") + world.bare("git ls-files --stage").out;
  };
  Strings moments{""};
  for (const std::string& prompt : prompts) {
    moments.push_back(tree());
    ask(prompt);
    REQUIRE(tree() != moments.back());
  }
  moments.push_back(tree());

  const Json turns = Json::parse(world.cordon({"rollback", "show", "--last", "--json"}).out)["turns"];
  REQUIRE(turns.size() == 4);
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    CHECK(turns[i + 1]["label"] == prompts[i]);
    CHECK(turns[i + 1]["commands"] == Json{commands[i]});
  }
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK(tree() == moments[3]);
  ask("fourth: what now?");
  CHECK_HAS(world.read(world.root + "/request-3"), "back to how they were before the prompt 'third: move it'");
  CHECK_STATUS(agent->wait(), 0);

  const std::string state = tree_image(world.home + "/.claude") + world.read(world.home + "/.claude.json");
  for (const std::string& prompt : prompts) CHECK_HAS(world.bare("cat ~/.claude/projects/*/*.jsonl").out, prompt);
  for (const std::size_t turn : {2U, 1U, 4U, 3U}) {
    INFO("turn " << turn);
    CHECK_STATUS(world.cordon(back_to(turn)), 0);
    CHECK(tree() == moments[turn]);
  }
  CHECK_STATUS(world.cordon(back_to(0)), 0);
  CHECK((tree_image(world.home + "/.claude") + world.read(world.home + "/.claude.json") == state));
}

TEST_CASE("a live run goes back to any turn, and the restore can be undone", "[guarantee]") {
  const LiveWorld world;
  world.write("file", "0\n");
  LiveShell shell(world, kRollback);
  Strings moments{tree_image(world.workspace)};
  CHECK_STATUS(shell("echo 1 > file; mkdir dir"), 0);
  moments.push_back(tree_image(world.workspace));
  CHECK_HAS(shell("cordon rollback mark inside; echo 2 > file; mv dir moved").out, "turn 1 ");
  moments.push_back(tree_image(world.workspace));
  CHECK(world.query({"rollback", "mark", "outside"})["turn"] == 2);
  CHECK_STATUS(shell("rm file; touch moved/new"), 0);
  moments.push_back(tree_image(world.workspace));

  const std::string shown = world.cordon({"rollback", "show"}).out;
  CHECK_HAS(shown, "UTC: inside\n  renamed   dir/ -> moved/\n  modified  file\n");
  CHECK_HAS(shown, "UTC: outside\n  deleted   file\n  created   moved/new\n");
  CHECK_HAS(world.cordon({"rollback", "diff", "--turn", "1"}).out, "@@\n-1\n+2\n");
  CHECK_HAS(world.cordon(back_to(3)).err, "no-such-turn");
  for (const std::size_t turn : {1U, 3U, 0U, 2U}) {
    INFO("turn " << turn);
    CHECK_STATUS(world.cordon(back_to(turn)), 0);
    CHECK(tree_image(world.workspace) == moments[turn]);
  }
  CHECK_HAS(shell("cordon why --recent").out, "the user has undone changes");
  CHECK(shell("echo 3 >> file; cat file").out == "2\n3\n");
  CHECK_STATUS(shell.end(), 0);
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK(tree_image(world.workspace) == moments[2]);
  CHECK_STATUS(world.cordon({"rollback", "verify", "--last"}), 0);
}

TEST_CASE("a file that is open or mapped across a mark is saved again") {
  const World world;
  world.write("mapped", "0");
  CHECK_STATUS(world.python(kRollback, R"(
import mmap, os
log = os.open("log", os.O_WRONLY | os.O_CREAT)
with open("mapped", "r+b") as file: page = mmap.mmap(file.fileno(), 1)
for turn in b"123":
    os.write(log, bytes([turn])); page[0] = turn
    if turn == ord("1"): os.rename("log", "renamed")
    os.system("cordon rollback mark")
)"),
               0);
  for (const auto& [turn, expected] : {std::pair(2U, "122"), std::pair(1U, "11")}) {
    CHECK_STATUS(world.cordon(back_to(turn)), 0);
    CHECK(world.read("renamed") + world.read("mapped") == expected);
  }
}

TEST_CASE("a sandbox sets a limited number of marks, and restores nothing", "[user-only]") {
  const LiveWorld world;
  LiveShell shell(world, kRollback);
  CHECK_STATUS(shell("touch made; cordon rollback mark \"$(printf 'a\\033[2Jb')\""), 0);
  for (const char* command : {"undo --yes", "rollback restore --last --yes"})
    CHECK_HAS(shell(std::string("cordon ") + command).out, "inside-sandbox");
  shell("cordon rollback cleanup --all");
  CHECK(world.has("made"));
  CHECK_HAS(world.cordon({"rollback", "show"}).out, "a\\x1b[2Jb");
  world.write("flood.py", R"(
import socket, struct
for _ in range(999):
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0x636f7264)
    channel.send(struct.pack("II4sI", 12, 4, b"mark", 0))
    channel.recv(999)
)");
  CHECK_HAS(shell("python3 flood.py; cordon rollback mark").out, "too-many-marks");
  CHECK(world.query({"rollback", "mark"})["turn"] == 1001);
  CHECK_HAS(shell.end().err, "all after that is one turn");
  CHECK_HAS(world.run({}, "cordon rollback mark").err, "no-rollback");
}

TEST_CASE("undo shows the last turn with work, asks, and goes further back each time", "[user-only]") {
  const World world;
  world.init_git();
  world.write(".gitignore", "build/\n");
  CHECK_HAS(world.cordon(kUndo).err, "nothing-to-undo");
  CHECK_STATUS(world.run(kRollback, "echo 1 > a"), 0);
  CHECK_STATUS(world.run(kRollback, R"(set -e; cordon rollback mark; mkdir build; touch build/1 build/2
      for i in 2 3; do echo $i > a; git add -A; git commit -qm $i; done
      cordon rollback mark; git status; cordon rollback mark)"),
               0);
  CHECK_STATUS(world.run({"--rollback", "--workdir", world.outside}, "touch elsewhere"), 0);
  CHECK_STATUS(world.bare("sleep 0.01; touch -r a a; git status"), 0);
  CHECK_HAS(world.cordon({"undo"}).err, "needs-confirmation");
  const auto undo = world.start_on_terminal({"cordon", "undo"});
  for (const char* text : {"Turn 1", "modified  a", "created   build/ (3 changes)", "goes back 2 commits", "[y/N]"})
    undo->expect(text);
  CHECK_LACKS(undo->output().out, ".git/");
  CHECK(world.read("a") == "3\n");
  undo->send("y\n");
  CHECK_STATUS(undo->wait(), 0);
  CHECK(world.bare("git fsck && git rev-list --count HEAD && git status --short && cat a").out ==
        "1\n?? .gitignore\n?? a\n1\n");
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK_FALSE(world.has("a"));
  CHECK_HAS(world.cordon(kUndo).err, "nothing-to-undo");
  CHECK(world.has(world.outside + "/elsewhere"));
}

TEST_CASE("what the user staged after a run is later work, and a refreshed index is not", "[user-only]") {
  const World world;
  const std::string setting = GENERATE("index.version 2", "index.version 4");
  world.init_git();
  world.bare("git config " + setting +
             "; rm .git/index; git reset -q; echo 0 > mine; git add mine; git commit -qm mine");
  CHECK_STATUS(world.run(kRollback, "echo 1 > theirs; git add theirs; git commit -qm theirs"), 0);
  const std::string index = world.read(".git/index");
  world.bare("touch -d yesterday mine; git status");
  CHECK((world.read(".git/index") != index));
  CHECK_LACKS(world.cordon({"undo", "--dry-run"}).out, "used after the run");
  world.bare("echo 1 > mine; git add mine");
  CHECK_HAS(world.cordon(kUndo).err, ".git: used after the run");
  CHECK(world.bare("git show :mine").out == "1\n");
}

TEST_CASE("another run's or the user's edit to the same file is a conflict", "[user-only]") {
  const World world;
  world.write("log", "0\n");
  const std::string other = GENERATE("cordon run --rollback -- sh -c 'echo theirs >> log'", "echo theirs >> log");
  const bool writes_again = GENERATE(false, true);
  LiveShell shell(world, {"--rollback", "--name", "first"});
  shell("echo mine >> log; touch other");
  // The first run has to see that its file is closed.
  REQUIRE(eventually(
      [&] { return contains(world.bare("cat " + world.state + "/rollback/*/journal*").out, "fingerprints"); }));
  CHECK_STATUS(world.bare(other), 0);
  if (writes_again) shell("echo again >> log");
  shell.end();
  const Result refused = world.cordon({"rollback", "restore", "first", "--yes"});
  CHECK_STATUS(refused, 1);
  CHECK_HAS(refused.err, "log: changed after the run, or by someone else");
  CHECK_HAS(world.read("log"), "theirs");
  CHECK_FALSE(world.has("other"));
  CHECK_STATUS(world.cordon({"rollback", "restore", "first", "--yes", "--force"}), 0);
  CHECK(world.read("log") == "0\n");
  CHECK_STATUS(world.cordon({"rollback", "restore", "first", "--yes", "--to", "2"}), 0);
  CHECK_HAS(world.read("log"), "theirs");
}

TEST_CASE("another run's write to a file that this one holds open is a conflict", "[user-only]") {
  const World world;
  world.write("log", "0\n");
  const auto first =
      world.start(run_argv({"--rollback", "--name", "first"}, {"sh", "-c", "exec 3>>log; echo 1 >&3; echo open; cat"}));
  first->expect("open");
  CHECK_STATUS(world.run({}, "echo theirs >> log"), 0);
  first->wait();
  CHECK_STATUS(world.cordon({"rollback", "restore", "first", "--yes"}), 1);
  CHECK_HAS(world.read("log"), "theirs");
}

TEST_CASE("an undo that met a conflict stays at its turn", "[user-only]") {
  const World world;
  CHECK_STATUS(world.run(kRollback, "touch early; cordon rollback mark; touch late"), 0);
  world.write("late", "mine");
  CHECK_STATUS(world.cordon(kUndo), 1);
  CHECK_HAS(world.cordon(kUndo).err, "To keep that work and go further back");
  CHECK_STATUS(world.cordon({"undo", "--yes", "--force"}), 0);
  CHECK(world.bare("ls").out == "early\n");
}

TEST_CASE("an agent's own state is not rolled back, wherever it is", "[user-only]") {
  World world;
  const bool is_moved = GENERATE(false, true);
  const std::string transcript = world.home + (is_moved ? "/moved" : "/.claude") + "/transcript";
  if (is_moved) world.environment["CLAUDE_CONFIG_DIR"] = world.home + "/moved";
  CHECK_STATUS(world.run({"-p", "claude", "--rollback"}, "echo said > " + transcript + "; touch work"), 0);
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK_FALSE(world.has("work"));
  CHECK(world.read(transcript) == "said\n");
}

TEST_CASE("what cordon writes on git's behalf is undone too", "[user-only]") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.bare(R"(set -e; echo 1 > .mcp.json; git add -A; git commit -qm 1
      git checkout -qb known; echo 2 > .mcp.json; git commit -qam 2; git checkout -q -)"),
               0);
  const std::string work =
      GENERATE("git checkout -q known", "git remote add origin https://git.test/x; git config pull.rebase true",
               "git update-index --cacheinfo 100644,$(echo 3 | git hash-object -w --stdin),.mcp.json; git commit -qm "
               "3; git reset -q --hard",
               "git worktree add -q inner; git -C inner commit -q --allow-empty -m x");
  INFO(work);
  const std::string before = tree_image(world.workspace, false);
  CHECK_STATUS(world.run(kRollback, "set -e; " + work), 0);
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK(tree_image(world.workspace, false) == before);
}

TEST_CASE("a restore names what it brings back for the host to run", "[user-only]") {
  const World world;
  world.write(".npmrc", "the user's");
  CHECK_STATUS(
      world.run(kRollback, "echo planted > .envrc; git init -q r; cordon rollback mark; rm -rf .envrc .npmrc r"), 0);
  const std::string told = world.cordon({"undo", "--dry-run"}).err;
  CHECK_HAS(told, "brings back the run's own .envrc");
  CHECK_HAS(told, "brings back the run's own r/.git/config");
  CHECK_LACKS(told, ".npmrc");
}

TEST_CASE("undo finds a run that began in a subdirectory, but not in another repository", "[user-only]") {
  const World world;
  world.init_git();
  CHECK_STATUS(world.bare("mkdir sub && git init -q nested"), 0);
  for (const std::string directory : {".", "sub", "nested"})
    CHECK_STATUS(world.bare("cd " + directory + " && cordon run --rollback -- touch made"), 0);
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK_FALSE(world.has("sub/made"));
  CHECK(world.has("made"));
  CHECK(world.has("nested/made"));
}

TEST_CASE("an append does not store the whole file again", "[user-only]") {
  const World world;
  world.bare("head -c 9000000 /dev/urandom > log; cp log ../first");
  for (int i = 0; i < 2; ++i)
    CHECK_STATUS(world.run(kRollback, "for i in 1 2 3 4 5; do cordon rollback mark; echo $i >> log; done"), 0);
  CHECK(stored_bytes(world) < 10000000);
  for (int i = 0; i < 10; ++i) CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK_STATUS(world.bare("cmp log ../first"), 0);
  CHECK(stored_bytes(world) < 11000000);
}

TEST_CASE("saving a huge file holds up neither other calls nor the end of the run", "[user-only]") {
  const World world;
  world.bare("truncate -s 500G appended renamed");
  LiveShell shell(world, kRollback);
  shell("(echo >> appended &); (mv renamed new-name &)");
  REQUIRE(eventually([&] { return world.bare("ls " + world.state + "/rollback/*/objects/*").status == 0; }));
  CHECK_STATUS(shell("mkdir dir && echo 1 > dir/a && mv dir/a dir/b && mv dir moved"), 0);
  CHECK_STATUS(shell.end(), 0);
  CHECK(world.bare("stat -c %s appended renamed | uniq").out == "536870912000\n");
  CHECK_STATUS(world.cordon(kUndo), 0);
  CHECK(world.bare("ls").out == "appended\nrenamed\n");
}

TEST_CASE("old runs make room only under a limit that the user has set or accepted", "[user-only]") {
  const LiveWorld world;
  const auto change = [&] {
    world.bare("head -c 300000 /dev/urandom > big");
    return world.run(kRollback, "rm big").err;
  };
  const auto ids = [&] {
    Strings found;
    for (const Json& run : world.query({"rollback", "list"})) found.push_back(run["id"]);
    return found;
  };
  const std::string root = world.state + "/rollback/";
  world.bare("mkdir -p -m 700 " + world.state + "; mkdir -p " + root + "20200101-000000-00000000");
  CHECK_HAS(change(), "would remove 1 old run");
  CHECK(ids().size() == 2);
  CHECK(world.query({"rollback", "cleanup", "--accept-limits"})["removed"] == Json{"20200101-000000-00000000"});
  world.bare("mkdir " + root + "20200102-000000-00000000");
  CHECK_HAS(change(), "can no longer be undone: 20200102-000000-00000000");

  const Strings before = ids();
  const std::string config = world.home + "/.config/cordon/config.json";
  world.write(config, R"({"rollback": {"max_size": "800K", "max_age": "90d"}})");
  CHECK_HAS(change(), "1 old run can no longer be undone: " + before.at(0));
  CHECK(ids().at(0) == before.at(1));
  CHECK(stored_bytes(world) < 800 << 10);
  world.write(config, R"({"rollback": {"max_size": "lots"}})");
  CHECK_HAS(change(), "rollback.max_size is not a size");
}

TEST_CASE("a journal that is emptied or cut short never passes", "[user-only]") {
  const World world;
  for (const char* name : {"a", "b"}) world.write(name, "old");
  CHECK_STATUS(world.run(kRollback, "echo new > a; echo new > b"), 0);
  const std::string damage =
      GENERATE("truncate -s 0", "rm", "sed -i '/\\/b\"/,$d'", "sed -i '/\\/b\"/d'", "truncate -s -9");
  INFO(damage);
  world.bare(damage + " " + world.state + "/rollback/*/journal.ndjson");
  CHECK_STATUS(world.cordon({"rollback", "verify", "--last"}), 1);
  CHECK_STATUS(world.cordon(back_to(0)), 1);
  CHECK_STATUS(world.cordon(back_to(0)), 1);
  CHECK_STATUS(world.cordon({"rollback", "verify", "--last"}), 1);
  CHECK_STATUS(world.cordon({"rollback", "cleanup", "--all"}), 0);
}

}  // namespace cordon::test
