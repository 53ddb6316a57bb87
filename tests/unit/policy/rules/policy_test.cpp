#include <random>

#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/environment.h"
#include "policy/rules/git_config.h"
#include "policy/rules/guarantees.h"
#include "policy/rules/sockets.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

bool naive_match(std::span<const std::string> pattern, std::span<const std::string> names) {
  if (pattern.empty()) return true;
  if (pattern[0] == "**")
    return naive_match(pattern.subspan(1), names) || (!names.empty() && naive_match(pattern, names.subspan(1)));
  return !names.empty() && wildcard_match(pattern[0], names[0]) && naive_match(pattern.subspan(1), names.subspan(1));
}

Strings pick(std::mt19937& random, const Strings& from, std::size_t most) {
  Strings picked(random() % (most + 1));
  for (std::string& item : picked) item = from[random() % from.size()];
  return picked;
}

std::optional<std::string> objection(const std::string& added) {
  const std::string before = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://a.test/r\n";
  return git_config_objection(before, before + added,
                              [](const std::string& path) { return is_within(path, "/project"); });
}

}  // namespace

TEST_CASE("path patterns agree with a naive matcher, and never lose sight of a match") {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const Strings segments = pick(random, {"a", "b", "*", "**", "?b"}, 4);
    const Strings names = pick(random, {"a", "b", "ab"}, 5);
    const PathPattern pattern("/r", segments);
    std::string path = join_path("/r", join(names, "/"));
    CAPTURE(pattern.text(), path);
    const bool covered = pattern.reach(path) == Reach::covered;
    if (covered != naive_match(segments, names)) FAIL();
    for (; covered && path != "/"; path = parent_path(path)) {
      if (pattern.reach(path) == Reach::none) FAIL();
    }
  }
  CHECK(PathPattern("/r").reach("/rr") == Reach::none);
}

TEST_CASE("a move that is not called nearer brings nothing nearer to a match") {
  std::mt19937 random(2);
  const auto some_path = [&](const std::string& top) {
    return join_path(top, join(pick(random, {"a", "b", "ab"}, 3), "/"));
  };
  int harmless = 0;
  for (int round = 0; round < 50000; ++round) {
    const PathPattern pattern(some_path("/"), pick(random, {"a", "b", "*", "**", "?b"}, 4));
    const std::string from = some_path("/");
    const std::string to = some_path("/");
    const std::string inside = some_path("");
    if (pattern.is_nearer(to, from) || pattern.reach(to) == Reach::none) continue;
    ++harmless;
    CAPTURE(pattern.text(), from, to, inside);
    if (pattern.reach(lexical_path(to + inside)) > pattern.reach(lexical_path(from + inside))) FAIL();
  }
  CHECK(harmless > 1000);
  CHECK_FALSE(PathPattern("/r", {"**", ".env"}).is_nearer("/r/a/b", "/r/c"));
  CHECK(PathPattern("/r", {"**", ".env"}).is_nearer("/r/a", "/tmp/a"));
}

TEST_CASE("a name that a glob cannot end in is matched only beneath a match") {
  std::mt19937 random(3);
  int matched = 0;
  for (int round = 0; round < 20000; ++round) {
    const PathPattern pattern("/r", pick(random, {"a", "b", "*", "**", "?b"}, 4));
    const std::string parent = join_path("/r", join(pick(random, {"a", "b", "ab"}, 4), "/"));
    for (const char* name : {"a", "b", "ab"}) {
      if (pattern.reach(parent) == Reach::covered || pattern.reach(join_path(parent, name)) != Reach::covered) continue;
      ++matched;
      CAPTURE(pattern.text(), parent, name);
      if (!pattern.may_end_in(name)) FAIL();
    }
  }
  CHECK(matched > 1000);
  CHECK_FALSE(PathPattern("/r", {"**", ".env"}).may_end_in("app.sock"));
}

TEST_CASE("what lies beneath a directory is told from the rules alone") {
  FilePolicy files;
  files.grants = {{.path = "/p", .access = Access::write},
                  {.path = "/h/f", .access = Access::write, .kind = GrantKind::file}};
  files.restrictions = {{.pattern = PathPattern("/p/a/b")}, {.pattern = PathPattern("/p/g", {"**", "*.key"})}};
  CHECK(is_wholly_writable(files, "/p/a/c"));
  for (const char* directory : {"/p", "/p/a", "/p/a/b/c", "/p/g/deep", "/h", "/h/f"}) {
    CAPTURE(directory);
    CHECK_FALSE(is_wholly_writable(files, directory));
  }
  CHECK(is_restricted_deeper(files, "/p/x.key"));
  CHECK_FALSE(is_restricted_deeper(files, "/p/a/x.key"));
  CHECK_FALSE(is_restricted_deeper(files, "/p/g/x.sock"));
}

TEST_CASE("what the git config parser accepts, git reads the same way") {
  const World world;
  need_program("git");
  const Strings pieces{"[a]",  "[A.b]", "[a \"S\\\"x\"]", "\n",  "\n", "\r\n", "key", "k-2", " = ", "=",
                       "v",    "\"",    "\\\n",           "\\n", "\\", " ",    "#",   ";",   "[",   "]",
                       "\nk=v"};
  std::mt19937 random(2);
  int accepted = 0;
  while (accepted < 150) {
    const std::string text = "[s]\nk" + join(pick(random, pieces, 10), "");
    const auto parsed = parse_git_config(text);
    if (!parsed) continue;
    ++accepted;
    std::string listed;
    for (const auto& [name, value] : *parsed) listed += name + (value ? "\n" + *value : "") + '\0';
    CAPTURE(text);
    REQUIRE(world.execute({"git", "config", "-lz", "-f", world.write("config", text)}).out == listed);
  }
}

TEST_CASE("only changes that run nothing pass as harmless to git") {
  for (const char* harmless :
       {"[user]\nemail = a@b.test", "[remote \"x\"]\nurl = git@h.test:a/b.git", "[remote \"x\"]\nurl = /srv/r.git",
        "[branch \"m\"]\nremote = origin\nmerge = refs/heads/m", "# a comment\r\n"}) {
    CAPTURE(harmless);
    CHECK_FALSE(objection(harmless));
  }
  for (const char* harmful :
       {"[core]\nfsmonitor = x", "[CORE] sshCommand = x", "[alias]\na = !x", "[includeIf \"gitdir:/\"]\npath = x",
        "[remote \"x\"]\nurl = ext::sh", "[remote \"x\"]\nurl = evil://h", "[remote \"x\"]\nurl = ssh://-oX/a",
        "[remote \"x\"]\nurl = /project/r", "[remote \"x\"]\nurl = file:///project/r", "[remote \"x\"]\nurl = ./a:b",
        "[remote \"origin\"]\nuploadpack = x", "[branch \"m\"]\nremote = dir", "[submodule \"s\"]\nupdate = !x",
        "[commit]\ngpgsign = true", "[user]\nname = \"a\n[core]\neditor = x\""}) {
    CAPTURE(harmful);
    CHECK(objection(harmful));
  }
}

TEST_CASE("secrets are known by name or by shape") {
  for (const char* name :
       {"GITHUB_TOKEN", "AWS_ACCESS_KEY_ID", "openai_api_key", "PGPASSWORD", "MYSQL_PWD", "npm_config__authToken"}) {
    CHECK(looks_secret(name, "x"));
  }
  for (const char* name :
       {"PWD", "OLDPWD", "PATH", "MAX_THINKING_TOKENS", "GIT_AUTHOR_NAME", "GIT_CONFIG_KEY_0", "KEYMAP"}) {
    CAPTURE(name);
    CHECK_FALSE(looks_secret(name, "x"));
  }
  CHECK(looks_secret("URL", "https://user:password@a.test/"));
  CHECK_FALSE(looks_secret("URL", "https://a.test:8080/@scope"));
  CHECK(looks_secret("ORG_GRADLE_PROJECT_signingKey", "x"));
  CHECK(looks_secret("MAVEN_OPTS", "-Xmx2g -Dhttps.proxyPassword=x"));
  CHECK(looks_secret("YARN_NPM_AUTH_IDENT", "me:x"));
  CHECK(looks_secret("X", "-----BEGIN PGP PRIVATE KEY BLOCK-----\nabc"));
  CHECK(looks_secret("GOPROXY", "https://a.test,https://me:x@b.test"));
  CHECK(looks_secret("PIP_INDEX_URL", "https://4eC39HqLyjWDarjtT1zd@a.test/simple"));
  CHECK_FALSE(looks_secret("URL", "https://me@a.test/x.git"));
}

TEST_CASE("no direct connection to a metadata address is allowed, even on an open network") {
  const NetworkPolicy open{.mode = NetworkMode::open};
  for (const char* address : {"169.254.169.254", "::ffff:169.254.169.254", "fe80::1"}) {
    CHECK(direct_verdict(open, {*IpAddress::parse(address), 80}, true).rule == Rule::metadata_address);
  }
  CHECK(direct_verdict(open, {*IpAddress::parse("192.0.2.1"), 80}, true).allowed);
}

TEST_CASE("the default policy holds in full from the oldest ABI, without pidfd_getfd") {
  const Guarantees guarantees =
      assess_guarantees(Policy{}, {.landlock_abi = kOldestLandlockAbi, .can_supervise = true});
  CHECK(guarantee_names(guarantees, Standing::enforced).size() == kGuarantees.size());
  const Policy case_blind{.files = {.case_blind_tree = "/mnt/c/project"}};
  CHECK(guarantee_names(assess_guarantees(case_blind, {.landlock_abi = 6, .can_supervise = true}),
                        Standing::unavailable) == Strings{"protect"});
}

}  // namespace cordon::test
