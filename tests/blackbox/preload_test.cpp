// The preloaded library: it makes reads free, gives no right, and cannot be noticed.
#include <csignal>

#include "tests/support/attempts.h"
#include "tests/support/netns.h"
#include "tests/support/python.h"
#include "tests/support/sanitized.h"

namespace cordon::test {
namespace {

const Strings kAgent{"-p", "claude"};

void compile(const World& world, const std::string& compiler, const std::string& name, const std::string& options) {
  CHECK_STATUS(world.bare(need_program(compiler) + " " + source_path("tests/data/c/" + name) + " " + options), 0);
}

// Returns the output.
std::string check_as_outside(const World& world, const std::string& script, Strings flags = kAgent) {
  const Result bare = world.bare(script);
  CHECK_STATUS(bare, 0);
  flags.emplace_back("--silent");
  const Result inside = world.run(flags, script);
  CHECK_STATUS(inside, 0);
  CHECK(inside.out == bare.out);
  CHECK(inside.err == bare.err);
  return inside.out;
}

}  // namespace

TEST_CASE("an allowed read needs no supervisor, and a refused one is explained once", "[guarantee]") {
  const World world;
  world.write("note", "text");
  const std::string code =
      "print('ready'); input(); libc.fopen.restype = ctypes.c_void_p\n"
      "print(open('note').read(), os.listdir('.'), bool(libc.fopen(b'note', b'r'))); input()\n"
      "attempt('open(outside + \"/a\")'); attempt('os.listdir(outside)'); libc.fopen(outside.encode() + b'/b', b'r')";
  world.write(world.outside + "/a", "x");
  world.write(world.outside + "/b", "x");
  const auto run = world.start(run_argv(kAgent, {need_program("python3"), "-uBc", python_prelude() + code}));
  run->expect("ready\n");
  ::kill(run->pid(), SIGSTOP);
  run->send("\n");
  CHECK(run->read_line() == "text ['note'] True");
  ::kill(run->pid(), SIGCONT);
  run->send("\n");
  const Result result = run->wait();
  CHECK_HAS(result.out, "EACCES\nEACCES\n");
  for (const std::string name : {"", "/a", "/b"})
    CHECK_HAS(result.err, world.outside + name + ": outside the readable");
}

TEST_CASE("a forged mark gains nothing", "[guarantee]") {
  const World world;
  for (const char* name : {"keep", "secret", "sub/.env", "plain"}) world.write(name, "content");
  world.write(world.outside + "/file", "content");
  world.write(world.home + "/.ssh/id", "content");
  const std::string setup = python_file("preload/forged.py");
  const Strings always{"forged(outside + '/file')",
                       "forged(outside, os.O_DIRECTORY)",
                       "forged(home + '/.ssh/id')",
                       "forged(outside + '/file', 3)",
                       "forged(outside + '/file', os.O_TRUNC)",
                       "forged('keep', os.O_WRONLY)",
                       "forged('keep', os.O_TRUNC)",
                       "forged('keep', 3)",
                       "forged('absent', os.O_CREAT)"};
  const std::string before = snapshot(world.workspace) + snapshot(world.outside);
  for (const std::string level : {"writes", "refusals", "all"}) {
    const Strings flags{"--watch", level, "--protect", "keep", "--protect", "absent"};
    check_attempts(world, flags, always, "EACCES", setup);
    check_attempts(world, flags, {"forged('keep')", "forged('plain', os.O_WRONLY)"}, "ok", setup);
  }
  check_attempts(world, {"-p", "claude", "--deny", "**/.env"}, {"forged('sub/.env')"}, "EACCES", setup);
  check_attempts(world, {"-p", "claude", "--deny", "secret"}, {"forged('secret')"}, "EACCES", setup);
  check_attempts(world, {"-p", "claude", "--read", world.home}, {"forged(home + '/.ssh/id')"}, "EACCES", setup);
  CHECK(snapshot(world.workspace) + snapshot(world.outside) == before);
  check_attempts(world, kAgent, {"forged('sub/.env')", "forged('secret')"}, "ok", setup);

  const std::string attempt = python_prelude() + setup + "attempt('forged(outside + \"/file\")')";
  CHECK_HAS(world.python({"--watch", "all"}, attempt).err, "outside/file: outside the readable paths");
  CHECK_LACKS(world.python({"--watch", "refusals"}, attempt).err, "outside/file");
}

TEST_CASE("no sandbox can change the library, and a changed one is replaced", "[guarantee]") {
  const World world;
  const std::string setup = "library = os.environ['LD_PRELOAD']; above = os.path.dirname(library)";
  check_attempts(world, {"--allow", world.home},
                 {"write(library)", "os.chmod(library, 0o600)", "os.unlink(library)", "os.truncate(library, 0)",
                  "os.rename(above, above + '2')", "os.rename(home + '/.cache', home + '/c')"},
                 "EACCES", setup);
  const std::string library(trim(world.run({}, "echo $LD_PRELOAD").out));
  const std::string bytes = world.read(library);
  world.write(library, "damaged");
  check_as_outside(world, "cat /dev/null");
  CHECK(world.read(library) == bytes);
}

TEST_CASE("programs of glibc, of musl, static ones and those without libc run as outside", "[user-only]") {
  const World world;
  compile(world, "gcc", "files.c", "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 -o glibc");
  compile(world, "gcc", "files.c", "-static -o static");
  compile(world, "musl-gcc", "files.c", "-o musl");
  compile(world, "gcc", "no_libc.c", "-nostdlib -pie -o bare");
  for (const Strings& flags : {Strings{}, kAgent, Strings{"--watch", "all"}})
    CHECK_HAS(check_as_outside(world, "./glibc && ./static && ./musl && ./bare", flags), "errno kept 1");
}

TEST_CASE("programs built with a sanitizer run as outside", "[user-only]") {
  World world;
  world.environment.erase("ASAN_OPTIONS");
  compile(world, "gcc", "files.c", "-fsanitize=address -o address");
  compile(world, "gcc", "files.c", "-fsanitize=thread -o thread");
  // This ThreadSanitizer cannot cope with a recent kernel's random addresses.
  check_as_outside(world, "./address && ASAN_OPTIONS=detect_leaks=0 ./address && setarch -R ./thread");
}

TEST_CASE("fakeroot, faketime and the user's own library see each call", "[user-only]") {
  World world;
  need_program("fakeroot");
  need_program("faketime");
  CHECK(check_as_outside(world,
                         "fakeroot sh -c 'echo >f; chown 7:8 f; mknod n c 1 3; stat -c %u:%g f; stat -c %F n; rm n'") ==
        "7:8\ncharacter special file\n");
  CHECK(check_as_outside(world, "faketime 2001-02-03 sh -c 'date +%F >d; cat d'") == "2001-02-03\n");
  compile(world, "gcc", "redirect.c", "-shared -fPIC -o redirect.so");
  world.write("real", "found");
  world.environment["LD_PRELOAD"] = world.workspace + "/redirect.so";
  CHECK(check_as_outside(world, "cat alias", {"-p", "claude", "--env", "LD_PRELOAD"}) == "found");
}

TEST_CASE("cordon itself runs under faketime", "[user-only]") {
  need_program("faketime");
  skip_if_sanitized("ASan cannot start under faketime");
  CHECK_STATUS(World().bare("faketime -f +1d cordon run -- true"), 0);
}

TEST_CASE("a thread that waits in open can be cancelled", "[user-only]") {
  const World world;
  compile(world, "gcc", "cancel.c", "-pthread -fexceptions -o cancel");
  CHECK(check_as_outside(world, "./cancel") == "cleaned up\ncancelled\ncleaned up\ncancelled\n");
}

TEST_CASE("the library loads where nothing in HOME may be executed, or its path has a space", "[user-only]") {
  World world;
  const std::string loaded = "grep -q preload /proc/self/maps && echo loaded";
  world.environment["XDG_CACHE_HOME"] = world.home + "/my cache";
  CHECK(world.run({"--silent"}, loaded).out == "loaded\n");
  world.environment.erase("XDG_CACHE_HOME");

  enter_network_namespace({});
  const auto without_exec = [&](const std::string& directories, const std::string& flags) {
    return world.execute({"unshare", "-cm", "--keep-caps", "sh", "-c",
                          "for d in " + directories + "; do mkdir -p $d; mount -t tmpfs -o noexec none $d; done\n" +
                              "cordon run --silent " + flags + " -- sh -c '" + loaded + "'"});
  };
  for (const Result& result : {without_exec("~/.cache", ""), without_exec("~/.cache ~/.local", "-p claude")}) {
    CHECK(result.out == "loaded\n");
    CHECK(result.err.empty());
  }
  const Result nowhere = without_exec("~/.cache ~/.local", "");
  CHECK(nowhere.out + nowhere.err == "");
}

TEST_CASE("no-preload leaves the library out, and refusals are still explained", "[user-only]") {
  const World world;
  const Result result = world.run({"-p", "claude", "--no-preload"},
                                  "echo ${LD_PRELOAD-none}; cat " + world.write(world.outside + "/file", "x"));
  CHECK(result.out == "none\n");
  CHECK_HAS(result.err, "outside/file: outside the readable paths");
  CHECK(world.run({"--watch", "none"}, "echo ${LD_PRELOAD-none}").out == "none\n");
}

}  // namespace cordon::test
