#include "policy/rules/git_remote.h"

#include <random>

#include <fmt/format.h>

#include "policy/rules/git_environment.h"
#include "policy/rules/git_trust.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

const std::string kOld(40, 'a');
const std::string kNew(40, 'b');
const std::string kZero(40, '0');
const std::string kCommit = "tree " + kOld + "\nparent " + kNew +
                            "\nauthor A <a@example.test> 1 +0000\ncommitter C Jr <c@example.test> 2 -0130\n\nsubject\n";

std::string packet(const std::string& line) {
  return fmt::format("{:04x}", line.size() + 4) + line;
}

std::string push_of(const std::string& ref, const std::string& target = kNew, const std::string& abilities = "") {
  return packet(kOld + " " + target + " " + ref + '\0' + " report-status" + abilities) + "0000";
}

bool may_push(const std::string& bytes, const Strings& globs) {
  return !vet_push(parse_push_request(bytes), globs);
}

std::string mutated(std::string text, std::mt19937& random) {
  for (auto edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const std::size_t at = random() % text.size();
    const auto kind = random() % 3;
    if (kind == 0) text[at] = std::string_view("0a /\n\0*<>", 9)[random() % 9];
    if (kind == 1) text.erase(at, random() % 8);
    if (kind == 2) text.insert(at, text.substr(random() % text.size(), random() % 100));
  }
  return text;
}

}  // namespace

TEST_CASE("a push passes only if every ref is allowed and none is deleted") {
  CHECK(may_push(push_of("refs/heads/agent/a/b") + "PACK", {"main", "agent/*"}));
  CHECK(may_push(push_of("refs/tags/v1"), {"refs/tags/v*"}));
  CHECK(may_push(packet("shallow " + kOld + "\n") + push_of("refs/heads/x"), {"*"}));
  CHECK_FALSE(may_push(push_of("refs/tags/v1"), {"*"}));
  CHECK_FALSE(may_push(push_of("refs/heads/x", kZero), {"*"}));
  CHECK_FALSE(may_push(push_of("refs/heads/x", kNew, " push-options"), {"*"}));
  CHECK_FALSE(may_push(push_of("refs/heads/agent/../main"), {"agent/*"}));
  CHECK_FALSE(may_push(packet(std::string("push-cert\0", 10)) + "0000", {"*"}));
  CHECK_FALSE(may_push(packet(kOld + " " + kNew + " refs/heads/main") + push_of("refs/heads/agent/a"), {"agent/*"}));
  std::string endless;
  while (endless.size() <= kLongestPushRequest) endless += packet(kOld + " " + kNew + " refs/heads/x");
  CHECK_FALSE(may_push(endless + "0000", {"*"}));
}

TEST_CASE("whatever passes as a push changes no other ref of a real server") {
  const World world;
  world.init_git();
  const std::string head(
      trim(world.bare("git clone -q --bare . server; git -C server branch keep; git rev-parse HEAD").out));
  const std::string pack = world.bare("git pack-objects -q --stdout < /dev/null").out;
  const std::string good = packet(kZero + " " + head + " refs/heads/agent/x" + '\0' + "report-status");
  const Strings bad{packet(head + " " + kZero + " refs/heads/keep"), packet(kZero + " " + head + " refs/heads/other")};
  std::mt19937 random(16);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int passed = 0;
  for (int round = 0; round < 20000 && passed < 40; ++round) {
    const std::string bytes = mutated(good + bad[random() % 2] + "0000", random).append(pack);
    if (may_push(bytes, {"agent/*"})) world.write(fmt::format("pushes/{}", passed++), bytes);
  }
  world.write("pushes/control", good + "0000" + pack);
  REQUIRE(passed > 0);
  CHECK(world
            .bare("for each in pushes/*; do git receive-pack server < $each; done > /dev/null;"
                  "git -C server for-each-ref --format='%(refname)' | sed 's,agent/.*,agent,' | uniq")
            .out == "refs/heads/agent\nrefs/heads/keep\nrefs/heads/main\n");
}

TEST_CASE("over HTTP only git's and LFS's requests pass, and those that write need a glob") {
  const auto passes = [](const char* method, const char* target, const std::string& body, const Strings& globs) {
    return !vet_git_request(method, target, body, true, globs);
  };
  CHECK(passes("GET", "/info/refs?service=git-upload-pack", "", {}));
  CHECK(passes("POST", "/info/lfs/objects/batch", R"({"operation":"download"})", {}));
  for (const char* body : {R"({"operation":"upload"})", R"({"operation":"download","Operation":"\u0075pload"})"}) {
    CHECK_FALSE(passes("POST", "/info/lfs/objects/batch", body, {}));
    CHECK(passes("POST", "/info/lfs/objects/batch", body, {"x"}));
  }
  CHECK_FALSE(passes("GET", "/info/refs?service=git-receive-pack", "", {}));
  CHECK_FALSE(passes("POST", "/git-receive-pack?x", push_of("refs/heads/x"), {"*"}));
  CHECK_FALSE(passes("POST", "/git-upload-pack/../git-receive-pack", "", {"*"}));
  CHECK_FALSE(passes("GET", "/info/lfs/%2e%2e/%2e%2e/other", "", {"*"}));
  CHECK_FALSE(passes("POST", "/settings/delete", "", {"*"}));
}

TEST_CASE("an ssh server is given git's commands alone") {
  CHECK(SshCommand::parse("git-upload-pack 'a b.git'").value().line() == "git-upload-pack 'a b.git'");
  CHECK(SshCommand::parse("git-lfs-authenticate a/b.git upload").value().writes());
  for (const char* line : {"", "id", "git-upload-pack", "git-upload-pack 'a'; id; 'b'", "git-lfs-transfer a delete"})
    CHECK_FALSE(SshCommand::parse(line));
  CHECK(SshAddress::parse("ssh://me@[::1]:2222/~/a").value().port == "2222");
  for (const char* url : {"-oProxyCommand=x:a", "[-Ffile]:a", "ssh://me@[-x]/a", "host:-a", "host:a'b",
                          "ssh://host:x/a", "https://host/a", "ext::a"})
    CHECK_FALSE(SshAddress::parse(url));
}

TEST_CASE("the user name of an https remote may be an address") {
  CHECK(is_network_url("https://ada%40corp.test@git.test/a.git"));
  for (const char* url : {"https://ada%40git.test/a", "https://a@b%40git.test/a", "https://a%0a@git.test/a",
                          "ssh://a%40b@git.test/a", "a%40b@git.test:a"})
    CHECK_FALSE(is_network_url(url));
}

TEST_CASE("only a commit or a tag of the user's is signed") {
  const GitAccess access{.sign = true, .signing = GitSigning{.identity = {"C Jr.", "c@example.test"}}};
  const auto is_signed = [&](const std::string& text) { return !vet_signing(access, parse_unsigned_object(text)); };
  CHECK(is_signed(kCommit));
  CHECK(is_signed("object " + kOld + "\ntype commit\ntag v1\ntagger C Jr <c@example.test> 1 +0000\n\nv1\n"));
  CHECK_FALSE(is_signed("certificate version 0.1\npusher C Jr <c@example.test> 1 +0000\n\n"));
  CHECK_FALSE(is_signed(kCommit + std::string(kLargestSignedObject, 'x')));
  std::mt19937 random(16);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 20000; ++round) {
    const std::string text = mutated(kCommit, random);
    if (!is_signed(text)) continue;
    const Strings headers = split(text.substr(0, text.find("\n\n")), '\n');
    const auto is_committer = [](const std::string& line) { return line.starts_with("committer "); };
    CAPTURE(text);
    REQUIRE((text.starts_with("tree ") && std::ranges::count_if(headers, is_committer) == 1));
    REQUIRE(contains(*std::ranges::find_if(headers, is_committer), "c@example.test"));
  }
}

TEST_CASE("a repository's config names no program for the host") {
  for (const char* command : {"ssh -i ~/.ssh/work", "ssh -F /dev/null -i /k -o IdentitiesOnly=yes"})
    CHECK(local_trust({"core.sshcommand", command}) == LocalTrust::trusted);
  for (const char* command :
       {"./ssh", "ssh -i $(id)", "ssh -o ProxyCommand=id", "ssh -F config", "ssh -i a;id", "ssh -i"})
    CHECK(local_trust({"core.sshcommand", command}) == LocalTrust::names_a_program);
  CHECK(local_trust({"credential.https://a.test.helper", "store"}) == LocalTrust::trusted);
  for (const char* helper : {"!id", "/bin/id", "store --file=x", "a;id", "a/../../id"})
    CHECK(local_trust({"credential.helper", helper}) == LocalTrust::names_a_program);
  CHECK(local_trust({"gpg.ssh.allowedsignersfile", "~/.ssh/id_rsa"}) == LocalTrust::irrelevant);
}

TEST_CASE("remotes and injected settings are read as git reads them") {
  World world;
  world.init_git();
  world.write(".git/config", world.read(".git/config") + R"([url "https://a.test/"] insteadOf = a:
    [url "https://b.test/"] insteadOf = a:team/
    [url "git@c.test:"] pushInsteadOf = a:
    [remote "one"] url = a:team/x
    [remote "two"] url = a:y
    pushurl = a:z)");
  add_git_config(world.environment, "odd.a=b.key", "it's \"a\"\nline");
  GitConfig config;
  for (const ListedEntry& each : parse_config_listing(world.bare("git config -lz --show-scope --show-origin").out))
    config.push_back(each.entry);
  CHECK(config.back() == GitConfigEntry{"odd.a=b.key", "it's \"a\"\nline"});
  std::string listed;
  for (const GitRemote& remote : remotes_in(config, false, config))
    listed += remote.url + (remote.takes_pushes ? " (push)\n" : " (fetch)\n");
  CHECK(listed == world.bare("git remote -v | cut -f2").out);
}

}  // namespace cordon::test
