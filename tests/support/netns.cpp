#include "tests/support/netns.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <csignal>
#include <cstring>

#include <fmt/format.h>

#include "base/error.h"
#include "base/ip_address.h"
#include "base/random.h"

namespace cordon::test {
namespace {

void need(bool succeeded, const std::string& what) {
  if (!succeeded) skip("cannot " + what + ": " + errno_text(errno));
}

void write_setting(const std::string& path, const std::string& value) {
  const Fd file = open_path(path, O_WRONLY);
  need(file && write_all(file.get(), value), "write " + path);
}

void set_up_loopback() {
  const Fd four(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP;
  need(::ioctl(four.get(), SIOCSIFFLAGS, &request) == 0, "bring loopback up");
  for (const unsigned last : {10U, 11U, 12U, 53U}) {
    std::strcpy(request.ifr_name, fmt::format("lo:{}", last).c_str());
    const sockaddr_in address{AF_INET, 0, {htonl(0xc0000200 | last)}};
    std::memcpy(&request.ifr_addr, &address, sizeof address);
    need(::ioctl(four.get(), SIOCSIFADDR, &request) == 0, "add an address");
  }
  // The kernel's in6_ifreq, whose header clashes with the C library's.
  struct {
    IpAddress address = IpAddress::parse("2001:db8::10").value();
    std::uint32_t prefix_bits = 128;
    unsigned interface = ::if_nametoindex("lo");
  } six_request;
  const Fd six(::socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  need(::ioctl(six.get(), SIOCSIFADDR, &six_request) == 0, "add an IPv6 address");
}

}  // namespace

void enter_network_namespace(const std::map<std::string, std::string>& etc_files) {
  const std::string uid_map = fmt::format("{0} {0} 1", ::geteuid());
  const std::string gid_map = fmt::format("{0} {0} 1", ::getegid());
  need(::unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) == 0, "make namespaces");
  write_setting("/proc/self/setgroups", "deny");
  write_setting("/proc/self/uid_map", uid_map);
  write_setting("/proc/self/gid_map", gid_map);
  need(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "make mounts private");
  for (const auto& [name, content] : etc_files) {
    const std::string source = stage_dir() + "/etc-" + random_hex(4);
    replace_file(source, content, 0644);
    need(::mount(source.c_str(), ("/etc/" + name).c_str(), nullptr, MS_BIND, nullptr) == 0, "replace /etc/" + name);
  }
  // These also reach a tool whose environment cordon has emptied.
  for (const char* config : {"/etc/gitconfig", "/etc/ssh/ssh_config"}) {
    if (!exists(config)) continue;
    const std::string empty = stage_dir() + "/etc-" + random_hex(4);
    replace_file(empty, "", 0644);
    need(::mount(empty.c_str(), config, nullptr, MS_BIND, nullptr) == 0, std::string("replace ") + config);
  }
  set_up_loopback();
  write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

NetworkLab::NetworkLab() : ca_file(workspace + "/lab-ca.pem"), clean_environment_(environment) {
  for (const char* program : {"python3", "openssl", "curl"}) need_program(program);
  enter_network_namespace({
      {"hosts", "127.0.0.1 localhost\n::1 localhost\n192.0.2.12 first.test second.test\n"},
      {"resolv.conf", "nameserver 192.0.2.53\nsearch corp.test\n"},
      {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
      {"passwd", fmt::format("tester:*:{}:{}::{}:/bin/sh\n", ::geteuid(), ::getegid(), home)},
  });
  write("network_client.py", read(source_path("tests/data/network_client.py")));
  servers_ = start({"python3", source_path("tests/data/network_lab.py"), outside});
  servers_->expect("ready");
  write(ca_file, read(outside + "/ca.pem"));
  for (const char* name : {"SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"}) {
    environment[name] = clean_environment_[name] = ca_file;
  }
}

Result NetworkLab::through_proxy(const Strings& flags, const Strings& argv) const {
  const std::string variables = root + "/proxy.env";
  Strings command{"cordon", "proxy", "--env-file", variables, "--ca-dir", root + "/public"};
  command.insert(command.end(), flags.begin(), flags.end());
  const auto proxy = start(command);
  eventually([&] { return exists(variables) || !is_running(proxy->pid()); });
  if (!exists(variables)) return proxy->wait();

  Launch client = launch(argv);
  client.environment = clean_environment_;
  client.environment["PROXY_PID"] = std::to_string(proxy->pid());
  for (const auto& [name, value] : parse_environment(split(read(variables), '\n'))) client.environment[name] = value;
  Result result = Process(client).wait();
  proxy->kill(SIGTERM);
  const Result ended = proxy->wait();
  CHECK_STATUS(ended, 0);
  result.err += ended.err;
  return result;
}

Result NetworkLab::proxied(const Strings& flags, const std::string& script) const {
  return through_proxy(flags, {"sh", "-c", script});
}

Result NetworkLab::proxied_python(const Strings& flags, const std::string& code) const {
  return through_proxy(flags, {"python3", "-c", "from network_client import *\n" + code});
}

std::string NetworkLab::seen() const {
  return read(outside + "/seen.log");
}

std::string NetworkLab::record() const {
  std::string events;
  for (const std::string& id : list_directory(state + "/audit")) {
    events += try_read_file(state + "/audit/" + id + "/events.ndjson", std::size_t{1} << 30).value_or("");
  }
  return events;
}

Strings NetworkLab::profile(const std::string& network_json) const {
  return {"--profile", write(outside + "/lab.json", R"({"extends": "default", "network": )" + network_json + "}")};
}

}  // namespace cordon::test
