#include <fmt/format.h>

#include "base/path.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

// Runs one case of a script in tests/data/git.
void check_case(const World& world, const std::string& script, const Strings& arguments) {
  for (const char* program : {"python3", "ssh-keygen", "ssh-agent", "gpg"}) need_program(program);
  world.init_git();
  Strings argv{"python3", "-B", source_path("tests/data/git/" + script)};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  CHECK_STATUS(world.execute(argv), 0);
}

void check_signing(const std::string& name) {
  check_case(World(), "signing.py", {name});
}

// The only network is that of forge.py.
void check_remotes(const Strings& arguments, const Environment& more = {}) {
  for (const char* program : {"ssh", "openssl", "curl", "git-lfs"}) need_program(program);
  World world;
  world.environment.insert(more.begin(), more.end());
  world.environment["SSHD"] = need_program("sshd");
  if (::geteuid() == 0) skip("as root, sshd needs more users than the namespace has");
  enter_network_namespace({
      {"hosts", "127.0.0.1 localhost\n192.0.2.10 git.test lfs.git.test\n"},
      {"resolv.conf", "nameserver 192.0.2.53\n"},
      {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
      {"passwd", fmt::format("tester:*:{}:{}::{}:/bin/sh\n", ::geteuid(), ::getegid(), world.home)},
  });
  check_case(world, "remotes.py", arguments);
}

void check_day(const std::string& scheme) {
  need_program("npm");
  check_remotes({"day", scheme}, {{"HUSKY", std::string(parent_path(canonical_path(need_program("husky"))))}});
}

}  // namespace

TEST_CASE("gpg signs the user's commits and tags and nothing else, with its key outside", "[guarantee]") {
  check_signing("gpg");
}

TEST_CASE("ssh-keygen signs the user's commits and tags and nothing else, with its key outside") {
  check_signing("ssh");
}

TEST_CASE("gpgsm signs with the user's certificate", "[user-only]") {
  need_program("gpgsm");
  check_signing("x509");
}

TEST_CASE("the profile decides on signing, and only the user's own config names the program", "[user-only]") {
  check_signing("choices");
}

TEST_CASE("nothing is signed under an identity that a run set", "[user-only]") {
  check_signing("identity");
}

TEST_CASE("over ssh a run fetches, and pushes only the allowed branches of its own repository",
          "[user-only][guarantee]") {
  check_remotes({"fetch_and_push", "ssh"});
}

TEST_CASE("over https a run fetches, and pushes only the allowed branches of its own repository", "[user-only]") {
  check_remotes({"fetch_and_push", "https"});
}

TEST_CASE("an ssh remote obeys the network's rules and the user's ssh config", "[user-only]") {
  check_remotes({"limits", "ssh"});
}

TEST_CASE("an https remote obeys the network's rules, and asks for a login only if it must", "[user-only]") {
  check_remotes({"limits", "https"});
}

TEST_CASE("LFS works over ssh without its token", "[user-only]") {
  check_remotes({"lfs", "ssh"});
}

TEST_CASE("LFS works over https without the login", "[user-only]") {
  check_remotes({"lfs", "https"});
}

TEST_CASE("a submodule is fetched and not pushed over ssh", "[user-only]") {
  check_remotes({"submodules", "ssh"});
}

TEST_CASE("a submodule is fetched and not pushed over https", "[user-only]") {
  check_remotes({"submodules", "https"});
}

TEST_CASE("an ssh remote that a run added or changed gets no login until it is accepted", "[user-only]") {
  check_remotes({"added_remote", "ssh"});
}

TEST_CASE("an https remote that a run added or changed gets no login until it is accepted", "[user-only]") {
  check_remotes({"added_remote", "https"});
}

TEST_CASE("a push through a custom credential is quiet", "[user-only]") {
  check_remotes({"custom_credential"});
}

TEST_CASE("a day's work with husky, gpg, LFS and an https remote", "[user-only]") {
  check_day("https");
}

TEST_CASE("a day's work with husky, an ssh key, LFS and an ssh remote", "[user-only]") {
  check_day("ssh");
}

}  // namespace cordon::test
