#include "base/confine.h"

#include <linux/capability.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <future>
#include <map>

#include "tests/support/world.h"

namespace cordon::test {
namespace {

using Outcomes = std::map<std::string, int>;

// The errno of each attempt, or 0.
Outcomes attempt_all(const World& world, const std::string& readable, const std::string& other) {
  Outcomes outcomes;
  const auto note = [&](const char* name, long result) { outcomes[name] = result < 0 ? errno : 0; };
  note("read granted", open_path(readable, O_RDONLY).get());
  note("read other", open_path(other, O_RDONLY).get());
  note("write", open_path(readable, O_WRONLY).get());
  note("create", open_path(world.workspace + "/new", O_WRONLY | O_CREAT, 0600).get());
  note("open to truncate", open_path(readable, O_RDONLY | O_TRUNC).get());
  note("truncate", ::truncate(readable.c_str(), 0));
  note("chmod", ::chmod(readable.c_str(), 0600));
  note("remove", ::unlink(other.c_str()));
  note("socket", Fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get());
  note("signal self", ::kill(::getpid(), 0));
  note("signal group", ::kill(0, 0));
  char byte = 0;
  const iovec memory{&byte, 1};
  note("read memory", ::process_vm_readv(::getpid(), &memory, 1, &memory, 1, 0));
  const std::array<char*, 1> none{};
  note("exec", ::execve((world.workspace + "/missing").c_str(), none.data(), none.data()));
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  note("fork", child < 0 ? -1 : ::waitpid(child, nullptr, 0));
  return outcomes;
}

}  // namespace

TEST_CASE("a confined thread, and each that it starts, keeps only the rights that it names") {
  if (::syscall(SYS_landlock_create_ruleset, nullptr, 0, 1) < 1) skip("this kernel has no Landlock");
  const World world;
  const std::string readable = world.write("readable", "kept");
  const std::string other = world.write(world.outside + "/other", "kept");
  const bool opens_sockets = GENERATE(false, true);
  std::array<__user_cap_data_struct, 2> held{{{1, 1, 1}}};
  const auto confined = [&] {
    confine_thread({.readable = {world.workspace, world.root + "/missing"}, .opens_sockets = opens_sockets});
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    ::syscall(SYS_capget, &header, held.data());
    return std::async(std::launch::async, [&] { return attempt_all(world, readable, other); }).get();
  };
  CHECK(std::async(std::launch::async, confined).get() == Outcomes{{"read granted", 0},
                                                                   {"read other", EACCES},
                                                                   {"write", EACCES},
                                                                   {"create", EACCES},
                                                                   {"open to truncate", EPERM},
                                                                   {"truncate", EPERM},
                                                                   {"chmod", EPERM},
                                                                   {"remove", EACCES},
                                                                   {"socket", opens_sockets ? 0 : EPERM},
                                                                   {"signal self", 0},
                                                                   {"signal group", EPERM},
                                                                   {"read memory", EPERM},
                                                                   {"exec", EPERM},
                                                                   {"fork", EPERM}});
  CHECK((held[0].permitted | held[1].permitted) == 0);
  CHECK(world.read(readable) + world.read(other) == "keptkept");
  for (const auto& [name, error] : attempt_all(world, readable, other)) {
    CAPTURE(name);
    CHECK(error == (name == "exec" ? ENOENT : 0));
  }
}

}  // namespace cordon::test
