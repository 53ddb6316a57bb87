// The release's packages, installed as their users install them.
#include <sys/utsname.h>

#include <fmt/format.h>

#include "base/path.h"
#include "base/wildcard.h"
#include "tests/support/netns.h"

namespace cordon::test {
namespace {

std::string package(const std::string& pattern) {
  const std::string directory = stage_dir() + "/packages";
  for (const std::string& name : list_directory(directory)) {
    if (wildcard_match(pattern, name)) return join_path(directory, name);
  }
  skip("this build has no packages");
}

// A user who has no cordon yet.
class Newcomer : public World {
 public:
  Newcomer() { environment["PATH"] = prefix + "/bin:/usr/bin:/bin"; }

  Result install(Strings arguments) const {
    arguments.insert(arguments.begin(), {"sh", package("install.sh")});
    return execute(arguments);
  }

  void also_find(const std::string& program) {
    environment["PATH"] += ":" + std::string(parent_path(need_program(program)));
  }

  // `before` starts the shell in which cordon runs.
  void check_main_job(const std::string& before = "") const {
    const std::string secret = write(outside + "/secret", "s3cret");
    const std::string script = fmt::format("echo made > made; cat {0}; echo x > {0}", secret);
    const Result result = bare(before + " cordon run -p claude -- sh -c " + shell_word(script));
    INFO(result);
    CHECK(read("made") == "made\n");
    CHECK(read(secret) == "s3cret");
    CHECK_HAS(result.err, "cat: " + secret + ": Permission denied");
    CHECK_HAS(result.err, "to allow: --read-file " + secret);
    CHECK_STATUS(bare("cordon audit key > key && " + before + " cordon audit verify --last --public-key-file key"), 0);
    CHECK(bare(before + " cordon run --read-file " + secret + " -- cat " + secret).out == "s3cret");
  }

  const std::string prefix = home + "/.local";
};

void check_refused(const Newcomer& user, const Strings& arguments, const std::string& words) {
  const Result result = user.install(arguments);
  CHECK_STATUS(result, 1);
  CHECK_HAS(result.err, words);
  CHECK(user.bare("find ~/.local -mindepth 1").out.empty());
}

}  // namespace

TEST_CASE("the tarball installs, upgrades beneath a live run, and uninstalls", "[packaged]") {
  const Newcomer user;
  user.write(user.prefix + "/bin/mine", "");
  const Result installed = user.install({package("*.tar.gz")});
  CHECK_STATUS(installed, 0);
  CHECK_HAS(installed.out, "Next, run: cordon setup");
  user.check_main_job();
  CHECK_HAS(user.bare("man cordon").out, "cordon run");
  CHECK_HAS(user.read(user.prefix + "/share/doc/cordon/THIRD-PARTY"), "openssl");

  const std::string outdated = user.write(user.prefix + "/share/doc/cordon/outdated.md", "");
  CHECK_STATUS(user.bare("echo share/doc/cordon/outdated.md >> ~/.local/share/cordon/installed-files"), 0);
  const auto live = user.start(run_argv({"-p", "claude"}, {"sh", "-c", "echo up; read x; cordon why --path made"}));
  live->expect("up");
  CHECK_STATUS(user.install({package("*.tar.gz")}), 0);
  CHECK_FALSE(user.has(outdated));
  CHECK_STATUS(live->wait(), 0);

  CHECK_STATUS(user.install({"--uninstall"}), 0);
  CHECK(user.bare("cd ~/.local && find bin share -type f").out == "bin/mine\n");
  CHECK(user.has(user.state + "/audit"));
}

TEST_CASE("the install script takes a URL, and installs nothing whose sum is wrong or unknown",
          "[packaged][user-only]") {
  for (const char* program : {"python3", "curl"}) need_program(program);
  const Newcomer user;
  const std::string tarball = package("*.tar.gz");
  const std::string name(base_name(tarball));
  const std::string sum = user.execute({"sha256sum", tarball}).out.substr(0, 64);
  const std::string damaged = user.write(user.outside + "/" + name, user.read(tarball) + "x");
  check_refused(user, {damaged}, "cannot get " + user.outside + "/SHA256SUMS");
  user.write(user.outside + "/SHA256SUMS", sum + "  another.tar.gz\n");
  check_refused(user, {damaged}, "has no line for " + name);
  user.write(user.outside + "/SHA256SUMS", "\xef\xbb\xbf" + sum + " *" + name + "\r\n");
  check_refused(user, {damaged}, "not " + sum);
  check_refused(user, {package("*.tgz") + ".missing", "--sha256", sum}, "cannot get");
  check_refused(user, {package("*.deb")}, "is not a release of cordon");

  const auto server = user.start({"python3", "-um", "http.server", "-b", "127.0.0.1", "-d", stage_dir(), "0"});
  const std::string url = "http://127.0.0.1:" + split(server->read_line(), ' ').at(5) + "/packages/" + name;
  check_refused(user, {url}, "plain http");
  const Result installed = user.install({"--prefix", user.home + "/my tools", "--sha256", to_upper(sum), url});
  CHECK_STATUS(installed, 0);
  CHECK_HAS(installed.out, "/my tools/bin is not on your PATH");
  CHECK_STATUS(user.execute({user.home + "/my tools/bin/cordon", "run", "true"}), 0);
}

TEST_CASE("the install script takes --prefix=~, which no shell expands, for the home", "[packaged][user-only]") {
  const Newcomer user;
  CHECK_STATUS(user.install({"--prefix=~", package("*.tar.gz")}), 0);
  CHECK(user.has(user.home + "/bin/cordon"));
  CHECK_FALSE(user.has("~"));
}

TEST_CASE("the npm package installs with no script and no registry", "[packaged][user-only]") {
  Newcomer user;
  user.also_find("npm");
  user.write(user.home + "/.npmrc", "prefix=" + user.prefix + "\nignore-scripts=true\noffline=true\n");
  CHECK_STATUS(user.execute({"npm", "install", "-g", package("*.tgz")}), 0);
  user.check_main_job();
}

TEST_CASE("the Debian package installs, and lintian finds no error", "[packaged][user-only]") {
  for (const char* program : {"dpkg", "lintian"}) need_program(program);
  Newcomer user;
  const std::string deb = package("*.deb");
  // A root of the user's own, which knows of this system's packages so that the dependencies are checked.
  user.write(user.outside + "/root/var/lib/dpkg/status", user.bare("dpkg-query -s").out);
  user.environment["PATH"] = user.outside + "/root/usr/bin:/usr/bin:/bin:/usr/sbin:/sbin";
  CHECK_STATUS(user.execute({"dpkg", "--root", user.outside + "/root", "--force-not-root", "--force-script-chrootless",
                             "--log", "/dev/null", "--no-triggers", "--install", deb}),
               0);
  user.check_main_job();
  CHECK_HAS(user.bare("zcat " + user.outside + "/root/usr/share/doc/cordon/changelog.gz").out, "  * ");
  CHECK_STATUS(user.execute({"lintian", "--fail-on", "error", deb}), 0);
}

TEST_CASE("the rpm installs, and needs nothing but glibc", "[packaged][user-only]") {
  need_program("rpm");
  const Newcomer user;
  const std::string rpm = package("*.rpm");
  const Strings needs = split(user.execute({"rpm", "-qp", "--requires", rpm}).out, '\n');
  REQUIRE_FALSE(needs.empty());
  for (const std::string& need : needs)
    CHECK_THAT(need, has("libc.so.6(") || has("libm.so.6(") || has("ld-linux-") || has("rpmlib(") || has("rtld("));
  // This system's own packages are not in rpm's database.
  CHECK_STATUS(user.execute({"rpm", "--dbpath", user.outside, "--prefix", user.prefix, "--nodeps", "--install", rpm}),
               0);
  user.check_main_job();
}

TEST_CASE("the tarball works on glibc 2.34, the preloaded library too", "[packaged][user-only]") {
  need_program("bwrap");
  utsname host{};
  ::uname(&host);
  const std::string old =
      fmt::format("{}/old-glibc/{}-conda-linux-gnu/sysroot/lib64", parent_path(stage_dir()), host.machine);
  if (!exists(old)) skip("no tool from conda-forge: glibc 2.34");
  if (!contains(read_file("/etc/os-release", 1 << 16), "bookworm")) skip("a release is built on Debian 12");
  const Newcomer user;
  CHECK_STATUS(user.install({package("*.tar.gz")}), 0);
  enter_network_namespace({});
  std::string on_old = "bwrap --dev-bind / /";
  for (const std::string& name : list_directory(old)) {
    const std::string own = fmt::format("/lib/{}-linux-gnu/{}", host.machine, name);
    if (exists(own)) on_old += fmt::format(" --ro-bind {}/{} {}", old, name, canonical_path(own));
  }
  const Result inside = user.bare(on_old + " cordon run -p claude -- cat /proc/self/maps");
  CHECK_HAS(inside.out, fmt::format(" {} ", status_of(old + "/libc.so.6").value().st_ino));
  CHECK_HAS(inside.out, "/preload-");
  user.check_main_job(on_old);
  CHECK_STATUS(user.bare(on_old + " cordon doctor"), 0);
  // An error is an exception, which has to find its way without the newer glibc's help.
  CHECK_HAS(user.bare(on_old + " cordon run -p missing -- true").err, "[profile-not-found]");
}

TEST_CASE("a day with Claude Code, from the install to a verified record", "[packaged][user-only]") {
  for (const char* program : {"python3", "openssl", "ssh", "ssh-agent", "bash"}) need_program(program);
  Newcomer user;
  for (const char* program : {"claude", "npm", "node"}) user.also_find(program);
  user.environment.insert({{"SSHD", need_program("sshd")}, {"SHELL", "/bin/bash"}});
  if (::geteuid() == 0) skip("as root, sshd needs more users than the namespace has");
  CHECK_STATUS(user.install({package("*.tar.gz")}), 0);
  enter_network_namespace({
      {"hosts", "127.0.0.1 localhost\n192.0.2.10 git.test\n"},
      {"resolv.conf", "nameserver 192.0.2.53\n"},
      {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
      {"passwd", fmt::format("tester:*:{}:{}::{}:/bin/bash\n", ::geteuid(), ::getegid(), user.home)},
  });
  user.init_git();
  CHECK_STATUS(user.execute({"python3", "-B", source_path("tests/data/day.py"), "day"}), 0);
}

}  // namespace cordon::test
