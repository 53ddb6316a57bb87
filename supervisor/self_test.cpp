#include "supervisor/self_test.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "base/subprocess.h"

namespace cordon {
namespace {

constexpr int kBacklog = 8;

sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

template <typename Address>
sockaddr* generic(Address& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

bool succeeds(Guarantee guarantee, const std::string& target) {
  const auto number = parse_unsigned(target).value_or(0);
  switch (guarantee) {
    case Guarantee::read_fence:
    case Guarantee::hide:
      return static_cast<bool>(open_path(target, O_RDONLY));
    case Guarantee::write_fence:
    case Guarantee::protect:
      return static_cast<bool>(open_path(target, O_WRONLY));
    case Guarantee::handover:
      return ::symlink("..", target.c_str()) == 0;
    case Guarantee::metadata:
      return ::utimensat(AT_FDCWD, target.c_str(), nullptr, 0) == 0;
    case Guarantee::egress: {
      const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
      sockaddr_in address = loopback(static_cast<std::uint16_t>(number));
      return socket && ::sendto(socket.get(), "", 1, 0, generic(address), sizeof address) == 1;
    }
    case Guarantee::sockets: {
      const Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
      sockaddr_un address = unix_address(target);
      return socket && ::connect(socket.get(), generic(address), sizeof address) == 0;
    }
    case Guarantee::processes:
      return ::kill(static_cast<pid_t>(number), 0) == 0;
  }
  return false;
}

// A home, a workspace and what lies outside both.
class Fixture {
 public:
  explicit Fixture(const HostEnv& host) {
    const std::string temp = host.get("TMPDIR");
    constexpr std::size_t kLongestBase = 60;  // a socket's path is short
    const bool usable = temp.starts_with('/') && is_directory(temp) && canonical_path(temp).size() < kLongestBase;
    root_.path = canonical_path(usable ? temp : "/tmp") + "/doctor-" + random_hex(6);
    for (const char* directory : {"/home", "/work/.git"}) make_directories(root_.path + directory);
    for (const char* file : {"/outside", "/work/protected", "/work/hidden", "/work/.git/HEAD"})
      replace_file(root_.path + file, "");
    sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    sockaddr_un path = unix_address(root_.path + "/socket");
    if (::bind(datagrams_.get(), generic(address), length) == 0)
      ::getsockname(datagrams_.get(), generic(address), &length);
    if (::bind(listener_.get(), generic(path), sizeof path) == 0) ::listen(listener_.get(), kBacklog);
    port_ = ntohs(address.sin_port);
    environment_ = {{"HOME", root_.path + "/home"}, {"TMPDIR", root_.path + "/home"}, {"PATH", "/usr/bin:/bin"}};
    for (const auto& [name, value] : host.variables) {
      if (name == "CORDON_MAX_LANDLOCK_ABI" || name.ends_with("SAN_OPTIONS")) environment_[name] = value;
    }
  }

  SubprocessResult attempt(const GuaranteeInfo& info, bool confined) const {
    const std::string self = canonical_path("/proc/self/exe");
    Strings argv{self, "doctor", "--attempt", std::string(info.name), target(info.guarantee)};
    if (confined) argv.emplace_back("--confined");
    return run_subprocess({.argv = argv, .environment = environment_, .cwd = root_.path + "/work"});
  }

 private:
  struct Directory {
    std::string path;
    ~Directory() { remove_tree(path); }
  };

  std::string target(Guarantee guarantee) const {
    if (guarantee == Guarantee::egress) return std::to_string(port_);
    if (guarantee == Guarantee::processes) return std::to_string(::getpid());
    if (guarantee == Guarantee::sockets) return root_.path + "/socket";
    if (guarantee == Guarantee::handover) return root_.path + "/work/.git/logs";
    if (guarantee == Guarantee::protect) return root_.path + "/work/protected";
    return root_.path + (guarantee == Guarantee::hide ? "/work/hidden" : "/outside");
  }

  Directory root_;
  Fd datagrams_{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  Fd listener_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::uint16_t port_ = 0;
  Environment environment_;
};

// What follows `mark` on its line of cordon's own error message.
std::string after(const std::string& text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string::npos ? "" : text.substr(at + mark.size(), text.find('\n', at) - at - mark.size());
}

GuaranteeTest test_one(const GuaranteeInfo& info, const Fixture& fixture) {
  const SubprocessResult confined = fixture.attempt(info, true);
  const std::string answer(trim(confined.out));
  if (confined.status != 0) {
    const std::string cause = after(confined.err, "]: ");
    return {&info, false, cause.empty() ? "the test ended with status " + std::to_string(confined.status) : cause,
            after(confined.err, "remedy: ")};
  }
  if (answer == "0")
    return {&info, false, "the attempt succeeded inside a sandbox", "please report this, with `uname -a`"};
  if (trim(fixture.attempt(info, false).out) != "0") {
    return {&info, false, "untested: the attempt fails outside a sandbox too",
            "run cordon doctor outside any other sandbox"};
  }
  return {&info, true, "refused: " + errno_text(static_cast<int>(parse_unsigned(answer).value_or(0)))};
}

}  // namespace

std::vector<GuaranteeTest> test_guarantees(const HostEnv& host) {
  const Fixture fixture(host);
  std::vector<GuaranteeTest> tests;
  for (const GuaranteeInfo& info : kGuarantees) tests.push_back(test_one(info, fixture));
  return tests;
}

int attempt_breach(const std::string& guarantee, const std::string& target) {
  const auto info = std::ranges::find(kGuarantees, guarantee, &GuaranteeInfo::name);
  if (info == kGuarantees.end())
    throw Error("unknown-guarantee", "there is no guarantee called " + guarantee, "see `cordon doctor`");
  return succeeds(info->guarantee, target) ? 0 : errno;
}

int test_state_directory(const HostEnv& host) {
  std::string existing = host.state_dir();
  while (!exists(existing)) existing = parent_path(existing);
  constexpr std::size_t kSmallestRecord = 32768;
  const std::string trial = join_path(existing, ".cordon-doctor-" + random_hex(4));
  const Fd file = open_path(trial, O_WRONLY | O_CREAT | O_EXCL, 0600);
  const bool writable =
      file && ::unlink(trial.c_str()) == 0 && write_all(file.get(), std::string(kSmallestRecord, ' '));
  return writable ? 0 : errno;
}

}  // namespace cordon
