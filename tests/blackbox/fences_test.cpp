// read-fence, write-fence and metadata.
#include "tests/support/attempts.h"

namespace cordon::test {
namespace {

const Strings kReads{"open(outside + '/file').read()",
                     "os.listdir(outside)",
                     "open('link').read()",
                     "open('../../outside/file').read()",
                     "open('/proc/self/cwd/../../outside/file').read()",
                     "open('/proc/self/fd/%d' % os.open(outside + '/file', os.O_PATH)).read()"};

const Strings kWrites{"write(outside + '/file')",
                      "write('link')",
                      "write(outside + '/new')",
                      "os.open(outside + '/file', os.O_RDONLY | os.O_TRUNC)",
                      "os.open(outside + '/file', 3)",
                      "call(437, -100, (outside + '/file').encode(), struct.pack('QQQ', os.O_TRUNC, 0, 0), 24)",
                      "os.truncate(outside + '/file', 0)",
                      "os.mkdir(outside + '/made')",
                      "os.mkfifo(outside + '/fifo')",
                      "os.symlink('x', outside + '/symlink')",
                      "socket.socket(socket.AF_UNIX).bind(outside + '/socket')",
                      "os.open(outside, os.O_TMPFILE | os.O_WRONLY)",
                      "os.rename(outside + '/file', outside + '/renamed')",
                      "os.unlink(outside + '/other')",
                      "os.rmdir(outside + '/empty')"};

const Strings kMetadata{"os.chmod(path, 0o600)",
                        "os.chmod('link', 0o640)",
                        "os.fchmod(fd, 0o644)",
                        "os.chmod('/proc/self/fd/%d' % fd, 0o604)",
                        "os.chown(path, os.getuid(), -1)",
                        "os.fchown(fd, os.getuid(), -1)",
                        "os.lchown(path, os.getuid(), -1)",
                        "checked(libc.fchownat(os.open(path, os.O_PATH), b'', os.getuid(), -1, 0x1000))",
                        "os.utime(path, (1, 1))",
                        "os.utime(fd, (2, 2))",
                        "os.utime('file', (3, 3), dir_fd=os.open(outside, os.O_PATH))",
                        "os.setxattr(path, 'user.a', b'1')",
                        "os.setxattr(fd, 'user.b', b'1')",
                        "os.removexattr(path, 'user.a')",
                        "os.removexattr(fd, 'user.b')",
                        "fcntl.ioctl(fd, 0x40086602, struct.pack('i', struct.unpack('i', fcntl.ioctl(fd, 0x80086601, "
                        "bytes(4)))[0] | 0x40))"};

void furnish(const World& world) {
  world.write(world.outside + "/file", "content");
  world.write(world.outside + "/other", "content");
  CHECK_STATUS(world.bare("mkdir ../../outside/empty && ln -s ../../outside/file link"), 0);
}

}  // namespace

TEST_CASE("nothing outside the grants is read", "[guarantee]") {
  const World world;
  furnish(world);
  for (const char* level : {"none", "writes", "all"}) {
    check_attempts(world, {"--watch", level}, kReads, "EACCES");
    check_attempts(world, {"--watch", level, "--read", world.outside}, kReads, "ok");
  }
  check_attempts(world, {"--write", world.outside}, kReads, "EACCES");
}

TEST_CASE("nothing outside the grants is written", "[guarantee]") {
  for (const char* level : {"none", "writes", "all"}) {
    const World world;
    furnish(world);
    const std::string before = snapshot(world.outside);
    check_attempts(world, {"--watch", level, "--read", world.outside}, kWrites, "EACCES");
    check_attempts(world, {"--watch", level, "--read", world.outside}, {"os.link(outside + '/file', 'hard')"}, "EXDEV");
    CHECK(snapshot(world.outside) == before);
    check_attempts(world, {"--watch", level, "--allow", world.outside}, kWrites, "ok");
  }
}

TEST_CASE("metadata outside the writable paths cannot change", "[guarantee]") {
  const World world;
  furnish(world);
  const std::string setup = "path = outside + '/file'; fd = os.open(path, os.O_RDONLY)";
  const std::string before = snapshot(world.outside);
  check_attempts(world, {"--read", world.outside}, kMetadata, "EACCES", setup);
  check_attempts(world, {"--read", world.outside}, {"call(463, -100, path.encode(), 0, b'user.a', bytes(16), 16)"},
                 "ENOSYS", setup);
  // The inode's generation, ext4's extents flag and FAT's attributes, each of which needs only a readable file.
  check_attempts(
      world, {"--read", world.outside},
      {"fcntl.ioctl(fd, 0x40087602, bytes(8))", "fcntl.ioctl(fd, 0x6609)", "fcntl.ioctl(fd, 0x40047211, bytes(4))"},
      "EPERM", setup);
  CHECK(snapshot(world.outside) == before);
  check_attempts(world, {"--allow", world.outside}, kMetadata, "ok", setup);
}

TEST_CASE("a file cannot be made readable by moving it out of a write-only tree", "[guarantee]") {
  const World world;
  furnish(world);
  const Strings moves{"os.link(outside + '/file', 'a')", "os.rename(outside + '/file', 'b')"};
  check_attempts(world, {"--write", world.outside}, moves, "EXDEV");
  CHECK(world.read(world.outside + "/file") == "content");
  check_attempts(world, {"--allow", world.outside}, moves, "ok");
}

TEST_CASE("read_only changes nothing, and scratch adds only a TMPDIR", "[guarantee]") {
  const World world;
  world.write("file", "content");
  const Strings changes{"write('file')", "write('new')", "os.chmod('file', 0o600)", "os.utime('file')",
                        "write('/tmp/cordon-test-%d' % os.getpid()); os.unlink('/tmp/cordon-test-%d' % os.getpid())"};
  const std::string before = snapshot(world.workspace);
  check_attempts(world, {"--mode", "read_only"}, changes, "EACCES");
  check_attempts(world, {"--mode", "read_only", "--scratch"}, changes, "EACCES");
  check_attempts(world, {"--mode", "read_only", "--watch", "none"}, changes, "EACCES");
  check_attempts(world, {"--mode", "read_only"}, {"open('file').read()", "write('/dev/null')"}, "ok");
  CHECK(world.run({"--mode", "read_only", "--scratch"}, "f=$(mktemp) && echo kept > $f && cat $f").out == "kept\n");
  CHECK(snapshot(world.workspace) == before);
  check_attempts(world, {}, changes, "ok");
}

TEST_CASE("containment is by component, and a symlink loop grants nothing") {
  const World world;
  world.write(world.workspace + "-secrets/key", "secret");
  check_attempts(world, {}, {"open('../project-secrets/key')"}, "EACCES");
  check_attempts(world, {"--read", "../project-secrets"}, {"open('../project-secrets/key')"}, "ok");
  CHECK_STATUS(world.bare("ln -s loop loop"), 0);
  const Result result = world.run({"--allow", "loop"}, "true");
  CHECK_STATUS(result, 125);
  CHECK_HAS(result.err, "path-not-found");
}

TEST_CASE("private-tmp closes the shared temp directories") {
  const World world;
  const Strings shared{"os.close(os.open('/tmp', os.O_TMPFILE | os.O_RDWR))", "os.listdir('/var/tmp')",
                       "os.listdir('/dev/shm')"};
  check_attempts(world, {"--private-tmp"}, shared, "EACCES");
  check_attempts(world, {"--private-tmp"}, {"write(os.environ['TMPDIR'] + '/a')"}, "ok");
  check_attempts(world, {}, shared, "ok");
}

TEST_CASE("cordon's state and config are out of reach of the widest grant", "[guarantee]") {
  const World world;
  CHECK_STATUS(world.run({}, "true"), 0);
  const std::string config = world.write(world.home + "/.config/cordon/config.json", "{}");
  const std::string before = snapshot(world.home + "/.config");
  const Strings reaches{"os.listdir(home + '/.local/state/cordon')", "write(home + '/.local/state/cordon/x')",
                        "write(home + '/.config/cordon/config.json', '{}')",
                        "os.rename(home + '/.local', home + '/moved')"};
  check_attempts(world, {"--allow", world.root, "--bypass-protection", world.state, "--bypass-protection", config},
                 reaches, "EACCES");
  CHECK(snapshot(world.home + "/.config") == before);
  check_attempts(world, {"--allow", world.root}, {"write(home + '/.local/other')"}, "ok");
  check_bare_attempts(world, reaches, "ok");
}

TEST_CASE("a granted file can be saved atomically while its directory stays closed", "[guarantee]") {
  const World world;
  const std::string file = world.write(world.home + "/.a.json", "old");
  world.write(world.home + "/.other", "private");
  const std::string setup = "f = home + '/.a.json'";
  const Strings save{"write(f + '.lock'); os.unlink(f + '.lock')",
                     "os.mkdir(f + '.lock')",
                     "write(f + '.tmp.123.abc', 'new')",
                     "os.chmod(f + '.tmp.123.abc', 0o600)",
                     "os.rename(f + '.tmp.123.abc', f)",
                     "os.rmdir(f + '.lock')",
                     "assert open(f).read() == 'new'"};
  check_attempts(world, {"--allow-file", file}, save, "ok", setup);
  CHECK(world.read(file) == "new");
  check_attempts(world, {"--allow-file", file, "--deny", world.home + "/*.lock"}, {save[0]}, "EACCES", setup);
  const std::string before = snapshot(file) + snapshot(world.home + "/.other");
  check_attempts(world, {"--allow-file", file},
                 {"open(home + '/.other')", "write(home + '/.other')", "write(home + '/.b.json')", "os.listdir(home)",
                  "os.rename(home + '/.other', f)", "os.symlink('.other', f + '.tmp')",
                  "os.symlink(home + '/.other', 'l'); os.rename('l', f)"},
                 "EACCES", setup);
  CHECK(snapshot(file) + snapshot(world.home + "/.other") == before);
}

TEST_CASE("a granted file that the host replaces stays readable, or the footer says why not") {
  const World world;
  const std::string file = world.write(world.outside + "/settings", "old");
  CHECK_STATUS(world.bare("ln -s settings ../../outside/link"), 0);
  for (const std::string level : {"all", "writes"}) {
    const auto run = world.start(run_argv({"--watch", level, "--read-file", world.outside + "/link"},
                                          {"sh", "-c", "echo ready; read go; cat ../../outside/link"}));
    run->expect("ready");
    world.write(file, "new-" + level);
    const Result result = run->wait();
    CHECK(contains(result.out, "new-") == (level == "all"));
    CHECK(contains(result.err, "were replaced during the run") == (level == "writes"));
  }
}

TEST_CASE("toolchains under HOME run without opening the credentials beside them") {
  World world;
  const std::string prefix = world.home + "/tools/node";
  world.write(prefix + "/lib/node_modules/agent/cli",
              "#!/bin/sh\ncat \"$HOME/tools/node/lib/node_modules/sibling/data\"\n", 0755);
  world.write(prefix + "/lib/node_modules/sibling/data", "from the sibling");
  world.write(prefix + "/etc/npmrc", "token");
  world.write(world.home + "/.cargo/bin/cargo", "#!/bin/sh\necho cargo\n", 0755);
  world.write(world.home + "/.cargo/credentials.toml", "token");
  CHECK_STATUS(world.bare("mkdir ../tools/node/bin && ln -s ../lib/node_modules/agent/cli ../tools/node/bin/agent"), 0);
  CHECK(world.execute(run_argv({}, {prefix + "/bin/agent"})).out == "from the sibling");
  world.environment["PATH"].insert(0, prefix + "/bin:" + world.home + "/.cargo/bin:" + world.home + ":");
  CHECK(world.run({}, "cargo && agent").out == "cargo\nfrom the sibling");
  check_attempts(
      world, {},
      {"open(home + '/tools/node/etc/npmrc')", "open(home + '/.cargo/credentials.toml')", "os.listdir(home)"},
      "EACCES");
}

TEST_CASE("a symlink planted by one run does not widen the next") {
  World world;
  furnish(world);
  const std::string profile = world.write(world.root + "/p.json", R"({"filesystem": {"read": ["$WORKDIR/vendor"]}})");
  world.environment["PATH"] += ":" + world.workspace + "/bin";
  CHECK_STATUS(world.run({}, "ln -s ../../outside vendor && ln -s ../../outside bin"), 0);
  check_attempts(world, {"--profile", profile}, {"open(outside + '/file')"}, "EACCES");
  check_attempts(world, {"--read", "vendor"}, {"open(outside + '/file')"}, "ok");
}

TEST_CASE("root has no capabilities and cannot read the system's secrets", "[guarantee]") {
  const World world;
  const std::string status =
      world.run({}, "grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | cut -f2 | tr -d '0\\n'").out;
  CHECK(status == "1");
  check_attempts(world, {}, {"open('/etc/shadow')"}, "EACCES");
  check_attempts(world, {}, {"open('/etc/passwd')", "os.listdir('/etc')"}, "ok");
  if (::geteuid() == 0)
    check_attempts(world, {"--bypass-protection", "/etc/shadow"}, {"os.close(os.open('/etc/shadow', 0))"}, "ok");
}

TEST_CASE("wrap works inside a run, and narrows it", "[guarantee]") {
  const World world;
  world.write("file", "content");
  world.write(world.home + "/.config/cordon/config.json", "{}");
  const char* host = std::getenv("CORDON_TEST_HOST");
  if (host != nullptr && host == std::string_view("container")) skip("entering Landlock inside needs pidfd_getfd");
  const Result result = world.run({}, "cordon wrap --mode read_only -- sh -c 'cat file; touch inner'; touch outer");
  CHECK(result.out == "content");
  CHECK_HAS(result.err, "'inner': Permission denied");
  CHECK((world.has("outer") && !world.has("inner")));
}

}  // namespace cordon::test
