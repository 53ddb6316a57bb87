// egress and sockets.
#include "tests/support/attempts.h"
#include "tests/support/python.h"

namespace cordon::test {
namespace {

std::string reached(Helper& servers) {
  const std::string out = servers.process->wait().out;
  return std::string(trim(out.substr(out.find("reached:") + 8)));
}

std::string port(const Helper& servers, std::size_t index) {
  return std::string(trim(split(split(servers.first_line, '=')[1], ',')[index]));
}

const char* const kUnixConnect = "def unix(path): socket.socket(socket.AF_UNIX).connect(path)\n";

}  // namespace

TEST_CASE("with the network off nothing reaches the host's servers", "[guarantee]") {
  const World world;
  Helper servers = start_python(world, python_file("sockets/host_servers.py"));
  const Strings sends{"socket.create_connection(('127.0.0.1', tcp))", "socket.socket().connect(('0.0.0.0', tcp))",
                      "socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.1', tcp))",
                      "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))",
                      "s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', udp)); s.send(b'x')"};
  check_attempts(world, {}, sends, "EACCES", servers.first_line);
  // These need not be trapped, so only the server can tell. A granted port changes how the socket is made.
  const std::string unseen = servers.first_line + "\n" + python_file("sockets/every_send.py");
  for (const Strings& flags : {Strings{}, Strings{"--open-port", "9"}})
    CHECK_STATUS(world.python(flags, python_prelude() + unseen), 0);
  check_attempts(world, {}, {"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', tcp))"}, "ENOTSUP",
                 servers.first_line);
  check_attempts(world, {}, {"socket.socket(proto=262)", "socket.socket(proto=132)"}, "EPROTONOSUPPORT");
  check_attempts(
      world, {},
      {"socket.socket(40)", "socket.socket(17, socket.SOCK_RAW)", "socket.socket(type=socket.SOCK_DGRAM, proto=1)"},
      "EACCES");
  check_attempts(world, {}, {"call(425, 1, bytes(120))"}, "ENOSYS");
  CHECK(reached(servers).empty());

  const World control;
  Helper open_servers = start_python(control, python_file("sockets/host_servers.py"));
  check_attempts(control, {"--allow-net"}, sends, "ok", open_servers.first_line);
  CHECK(reached(open_servers) == "tcp udp");
  const World second;
  Helper udp_server = start_python(second, python_file("sockets/host_servers.py"));
  const std::string seen = udp_server.first_line + "\n" + python_file("sockets/every_send.py");
  CHECK_STATUS(second.python({"--allow-net"}, python_prelude() + seen), 0);
  CHECK(reached(udp_server) == "udp");
}

TEST_CASE("open-port opens one of the host's loopback ports", "[guarantee]") {
  const World world;
  Helper servers = start_python(world, python_file("sockets/host_servers.py"));
  const Strings flags{"--open-port", port(servers, 0)};
  check_attempts(world, flags, {"socket.create_connection(('127.0.0.1', tcp))"}, "ok", servers.first_line);
  check_attempts(world, {"--open-port", port(servers, 1), "--deny-domain", "127.0.0.1"},
                 {"socket.create_connection(('127.0.0.1', tcp2))"}, "EACCES", servers.first_line);
  // Listening on the same port of another loopback address does not make the host's server the sandbox's own.
  check_attempts(world, flags,
                 {"s = socket.create_server(('127.0.0.2', tcp2)); socket.create_connection(('127.0.0.1', tcp2))"},
                 "EACCES", servers.first_line);
  CHECK(reached(servers) == "tcp");
}

TEST_CASE("the host's unix sockets are closed unless granted, and why agrees", "[guarantee]") {
  const World world;
  Helper servers = start_python(world, python_file("sockets/host_servers.py"));
  const Strings granted{"--allow-unix-socket", world.outside + "/a"};
  const Strings closed{"unix('b')", "unix('\\0' + outside)",
                       "os.symlink('b', 'l%d' % os.getpid()); unix('l%d' % os.getpid())"};
  check_attempts(world, {"--allow", world.outside, "--allow-net"}, {"unix(outside + '/a')"}, "EACCES", kUnixConnect);
  check_attempts(world, granted, closed, "EACCES", kUnixConnect);
  const Strings smuggling{"os.link('b', 'open/x')", "os.rename('b', 'open/x')"};
  check_attempts(world, {"--allow-unix-socket-dir", "open"}, smuggling, "EACCES", "os.mkdir('open')");
  check_attempts(world, {}, {smuggling[0]}, "ok");
  check_attempts(world, granted, {"unix(outside + '/a')"}, "ok", kUnixConnect);
  // Older kernels get sockets that cannot be addressed at all.
  CHECK_STATUS(world.python({}, python_prelude() + python_file("sockets/unix_datagrams.py")), 0);
  CHECK_HAS(world.cordon({"why", "--path", world.outside + "/a", granted[0], granted[1]}).out, "allowed");
  CHECK_HAS(world.cordon({"why", "--path", "b", granted[0], granted[1]}).out, "refused");
  CHECK(reached(servers) == "a");

  const World control;
  Helper open_servers = start_python(control, python_file("sockets/host_servers.py"));
  check_attempts(control, {"--allow-unix-socket-dir", ".", "--allow-unix-socket", "@" + control.outside}, closed, "ok",
                 kUnixConnect);
  CHECK(reached(open_servers) == "b abstract");
}

TEST_CASE("the sandbox's own servers need no flag", "[guarantee]") {
  const World world;
  const std::string setup = python_file("sockets/talk.py");
  check_attempts(
      world, {},
      {"talk(socket.AF_INET, ('127.0.0.1', 0))", "talk(socket.AF_INET, ('', 0), 'localhost')",
       "talk(socket.AF_INET6, ('::1', 0))", "talk(socket.AF_INET6, ('::', 0), '127.0.0.1')",
       "talk(socket.AF_INET6, ('::', 0), '::1')", "talk(socket.AF_UNIX, 'relative')",
       "talk(socket.AF_UNIX, os.environ['TMPDIR'] + '/s')", "talk(socket.AF_UNIX, '\\0own%d' % os.getpid())",
       "talk(socket.AF_UNIX, '')",
       "s = socket.socket(); s.bind(('127.0.0.1', 0)); a = s.getsockname(); s.close(); talk(socket.AF_INET, a)",
       "socket.if_nameindex()"},
      "ok", setup);
  check_attempts(world, {},
                 {"s = socket.socket(); s.bind(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"},
                 "ECONNREFUSED");
  check_attempts(world, {}, {"socket.socket(socket.AF_UNIX).connect('relative')"}, "ECONNREFUSED");
  const Strings options{"socket.socket().setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes(4))"};
  check_attempts(world, {}, options, "EPERM");
  check_attempts(world, {"--allow-net"}, options, "ok");
}

TEST_CASE("a socket is made where its path leads, and never at a protected name", "[guarantee]") {
  const World world;
  CHECK_STATUS(world.bare("mkdir -p .vscode plain/sub && ln -s .vscode near && ln -s plain far"), 0);
  const std::string setup = python_file("sockets/bind_paths.py");
  const Strings protected_names{"bind('/.vscode/tasks.json')", "bind('/near/tasks.json')",
                                "bind('/plain/../.vscode/tasks.json')"};
  check_attempts(world, {}, protected_names, "EACCES", setup);
  CHECK_FALSE(world.has(".vscode/tasks.json"));
  check_bare_attempts(world, protected_names, "ok", setup);
  check_attempts(world, {"--bypass-protection", ".vscode/tasks.json"}, {"bind('/.vscode/tasks.json')"}, "ok", setup);
  check_attempts(world, {},
                 {"bind('/s')", "bind('/.vscode/s')", "bind('/far/s')", "bind('/plain/sub/../s')",
                  "bind('/near/s', named='/.vscode/s')", "bind('/plain/../s', named='/s')"},
                 "ok", setup);
}

TEST_CASE("a wildcard bind is loopback unless the port is published", "[guarantee]") {
  const World world;
  const std::string free_port = start_python(world, "print(socket.create_server(('', 0)).getsockname()[1])").first_line;
  const std::string bind = "s = socket.create_server(('', " + free_port + ")); ";
  check_attempts(world, {},
                 {bind + "assert s.getsockname()[0] == '0.0.0.0'",
                  "assert s.getsockopt(socket.SOL_SOCKET, 25, 16).startswith(b'lo')",
                  "for host in '127.0.0.1', '127.0.1.1': socket.create_connection((host, s.getsockname()[1]))",
                  "u = socket.socket(); u.listen(); assert u.getsockopt(socket.SOL_SOCKET, 25, 16).startswith(b'lo')"},
                 "ok");
  check_attempts(world, {}, {"socket.socket().bind(('192.0.2.1', 0))"}, "EADDRNOTAVAIL");
  const auto server = world.start(run_argv(
      {"--listen-port", free_port},
      {"python3", "-uc", "import socket;" + bind + "print(s.getsockname()[0]); s.accept()[0].send(b'published')"}));
  CHECK(server->read_line() == "0.0.0.0");
  check_bare_attempts(
      world, {"assert socket.create_connection(('127.0.0.1', " + free_port + ")).recv(9) == b'published'"}, "ok");
}

TEST_CASE("an abstract name is the sandbox's own only while it holds it", "[guarantee]") {
  const World world;
  const auto run =
      world.start(run_argv({}, {"python3", "-uc", python_prelude() + python_file("sockets/abstract_name.py")}));
  run->expect("closed");
  Helper servers = start_python(world, python_file("sockets/host_servers.py"));
  CHECK(run->wait().out == "ok\nclosed\nEACCES\n");
  CHECK(reached(servers).empty());
}

TEST_CASE("a daemon keeps its network", "[guarantee]") {
  const World world;
  Helper servers = start_python(world, python_file("sockets/host_servers.py"));
  const Result result = world.python({"--open-port", port(servers, 0)},
                                     python_prelude() + servers.first_line + "\n" + python_file("sockets/daemon.py"));
  CHECK(result.out == "ok\n");
  CHECK(reached(servers) == "tcp");
}

TEST_CASE("a call that waits holds up no other, and a signal interrupts it", "[guarantee]") {
  const World world;
  check_attempts(
      world, {},
      {"os.mkfifo('f'); t = threading.Thread(target=write, args=('f', 'through')); t.start(); time.sleep(0.05)",
       "write('other')", "assert open('f').read() == 'through'; t.join()"},
      "ok");
  check_attempts(world, {},
                 {"signal.signal(signal.SIGALRM, lambda *_: 0); signal.setitimer(0, 0.1, 0.1); checked(libc.open(b'f', "
                  "os.O_WRONLY))"},
                 "EINTR");
}

TEST_CASE("each bind flag lets a server make its socket and set its mode, and nothing more", "[guarantee]") {
  const World world;
  world.write(world.outside + "/dir/file", "x");
  const Strings serve{
      "socket.socket(socket.AF_UNIX).bind(outside + '/dir/s'); os.chmod(outside + '/dir/s', 0o600); os.unlink(outside "
      "+ '/dir/s')"};
  const std::string before = snapshot(world.outside);
  check_attempts(world, {"--allow-unix-socket-subtree", world.outside}, serve, "EACCES");
  check_attempts(world, {"--allow-unix-socket-dir-bind", world.outside}, serve, "EACCES");
  const Strings others{"os.chmod(outside + '/dir/file', 0o600)", "os.unlink(outside + '/dir/file')",
                       "write(outside + '/dir/s')"};
  check_attempts(world, {"--allow-unix-socket-subtree-bind", world.outside}, others, "EACCES");
  CHECK(snapshot(world.outside) == before);
  check_attempts(world, {"--allow-unix-socket-bind", world.outside + "/dir/s"}, serve, "ok");
  check_attempts(world, {"--allow-unix-socket-dir-bind", world.outside + "/dir"}, serve, "ok");
  check_attempts(world, {"--allow-unix-socket-subtree-bind", world.outside}, serve, "ok");
  check_attempts(world, {"--allow", world.outside}, others, "ok");
}

}  // namespace cordon::test
