// UDP while the network is not open: private sockets, relayed ones, and mute ones.
#include <sched.h>
#include <seccomp.h>

#include "tests/support/attempts.h"
#include "tests/support/netns.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

// For the rest of this process, as under Docker or a distribution's setting.
void refuse_namespaces() {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  const scmp_arg_cmp new_user{0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER};
  seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, &new_user);
  seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 0);
  REQUIRE(seccomp_load(filter) == 0);
  seccomp_release(filter);
}

bool has_namespaces(const World& world) {
  return world.bare("unshare --map-root-user --net true").status == 0;
}

const Strings kAddressed{"addressed()", "addressed(socket.AF_INET6, '::1')", "unheld()", "segmented()", "corked()",
                         "batched()"};
const Strings kConnected{"connected()", "connected(socket.AF_INET6, '::1')", "unheld_connected()", "ancillary()"};
const Strings kWithoutSending{"pair()", "pair(socket.AF_INET6, '::')",
                              "assert interface(0x8915)[20:24] == socket.inet_aton('127.0.0.1')",
                              "assert all(socket.if_nametoindex(name) == n for n, name in socket.if_nameindex())"};

void check_hears_nothing(const World& world, const Strings& flags, const std::string& heard = "heard 0") {
  const auto run = world.start(run_argv(flags, {"python3", "-c", python_prelude() + python_file("udp/autobind.py")}));
  check_bare_attempts(
      world,
      {"for port in " + run->read_line() + ": socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', port))"},
      "ok");
  CHECK_HAS(run->wait().out, heard);
}

}  // namespace

TEST_CASE("the sandbox's own UDP works as far as the host lets it be confined", "[guarantee]") {
  const World world;
  const std::string setup = python_file("udp/own.py");
  for (const Strings& each : {kAddressed, kConnected, kWithoutSending}) check_bare_attempts(world, each, "ok", setup);
  const bool is_private = has_namespaces(world);
  check_attempts(world, {}, kWithoutSending, "ok", setup);
  if (is_private || landlock_abi(world) >= 10) check_attempts(world, {}, kAddressed, "ok", setup);
  check_attempts(world, {}, is_private ? kConnected : Strings{"connected()"}, is_private ? "ok" : "EACCES", setup);
}

TEST_CASE("a socket that is bound by accident hears nothing from outside", "[guarantee]") {
  const World world;
  check_hears_nothing(world, {});
  check_hears_nothing(world, {"--open-port", "9"});
  check_hears_nothing(world, {"--allow-net"}, "heard 5");
}

TEST_CASE("a UDP socket gives no say over interfaces or netfilter", "[guarantee]") {
  const World world;
  const std::string setup = python_file("udp/own.py");
  check_attempts(world, {}, {"interface(0x8914)", "interface(0x8922, struct.pack('i', 1400))", "interface(0x894c)"},
                 "ENOTSUP", setup);
  check_attempts(world, {}, {"udp().setsockopt(0, 64, bytes(96))", "udp().getsockopt(0, 64, 84)"}, "EPERM", setup);
  check_attempts(world, {}, {"interface(0x8913)", "interface(0x8921)", "udp().getsockopt(0, socket.IP_TTL)"}, "ok",
                 setup);
}

TEST_CASE("on an old kernel without namespaces a UDP socket can be bound, and sends nothing", "[vm]") {
  World world;
  world.environment["CORDON_MAX_LANDLOCK_ABI"] = "2";
  refuse_namespaces();
  check_attempts(world, {}, kWithoutSending, "ok", python_file("udp/own.py"));
  check_hears_nothing(world, {});
  Helper servers = start_python(world, python_file("sockets/host_servers.py"));
  const std::string prelude = python_prelude() + servers.first_line + "\n";
  CHECK_STATUS(world.python({}, prelude + python_file("sockets/every_send.py")), 0);
  const Result told =
      world.python({}, prelude + "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))");
  CHECK_HAS(told.err, "UDP cannot be confined here without user namespaces");
  CHECK(servers.process->wait().out.ends_with("reached:\n"));
}

TEST_CASE("a resolver that asks over UDP reaches allowed names alone", "[user-only]") {
  need_program("musl-gcc");
  NetworkLab lab;
  CHECK_STATUS(lab.bare("musl-gcc -static -o fetch " + source_path("tests/data/c/resolve.c")), 0);
  for (const char* abi : {"2", "99"}) {
    lab.environment["CORDON_MAX_LANDLOCK_ABI"] = abi;
    CHECK_HAS(lab.run({"--allow-domain", "api.test"}, "./fetch api.test").out, " 200 ");
    const Result refused = lab.run({"--allow-domain", "api.test"}, "./fetch other.test");
    CHECK(refused.out == "not found\n");
    CHECK_HAS(refused.err, "--allow-domain other.test");
  }
  CHECK_LACKS(lab.seen(), "other.test");
}

TEST_CASE("Gradle builds on the oldest kernel, with namespaces refused", "[user-only][slow]") {
  need_program("gradle");
  World world;
  world.environment["CORDON_MAX_LANDLOCK_ABI"] = "2";
  refuse_namespaces();
  world.write("build.gradle", "apply plugin: 'java'\n");
  world.write("src/main/java/A.java", "class A {}\n");
  const auto run = world.start(run_argv({"-p", "java-dev"}, {"gradle", "--offline", "--info", "jar"}));
  CHECK_STATUS(run->wait(), 0);
  CHECK(world.has("build/libs/project.jar"));
}

}  // namespace cordon::test
