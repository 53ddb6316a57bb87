// The layers under which the supervisor makes one call. Each is shown the state that a lost race would leave.
#include "child/ruleset.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>
#include <functional>
#include <thread>

#include "child/host_probe.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

void need_landlock() {
  if (probe_host().landlock_abi < kOldestLandlockAbi) skip("this kernel has no usable Landlock");
}

// The errno of `call`, made by a thread that has entered `layer`.
int errno_under(const Fd& layer, const std::function<int()>& call) {
  int error = -1;
  std::thread([&] {
    if (enter_ruleset(layer.get())) error = call() == 0 ? 0 : errno;
  }).join();
  return error;
}

int bind_at(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

TEST_CASE("the layer for a bind keeps the socket beneath the checked directory") {
  need_landlock();
  const World world;
  CHECK_STATUS(world.bare("mkdir -p in/sub out && ln -s ../out in/link"), 0);
  const Fd layer = ruleset_binding_beneath(open_path(world.workspace + "/in", O_PATH).get());
  const auto bind_under_layer = [&](const std::string& name) {
    return errno_under(layer, [&] { return bind_at(world.workspace + "/" + name); });
  };
  CHECK(bind_under_layer("out/s") == EACCES);
  CHECK(bind_under_layer("in/link/s") == EACCES);
  CHECK(bind_under_layer("in/../out/s") == EACCES);
  CHECK_FALSE(world.has("out/s"));
  CHECK(bind_under_layer("in/s") == 0);
  CHECK(bind_under_layer("in/sub/s") == 0);
  CHECK(bind_at(world.workspace + "/in/link/s") == 0);
  CHECK(world.has("out/s"));
}

TEST_CASE("the layer for a rename moves a file, and no directory that took its place") {
  need_landlock();
  const World world;
  CHECK_STATUS(world.bare("mkdir to directory && touch file && ln -s file link"), 0);
  const auto move_under = [&](const Fd& layer, const std::string& name) {
    return errno_under(layer, [&] {
      return std::rename((world.workspace + "/" + name).c_str(), (world.workspace + "/to/" + name).c_str());
    });
  };
  const Fd for_file = ruleset_moving_no_directory(true);
  const Fd for_symlink = ruleset_moving_no_directory(false);
  CHECK(move_under(for_file, "directory") == EACCES);
  CHECK(move_under(for_symlink, "directory") == EACCES);
  CHECK(move_under(for_file, "link") == EACCES);
  CHECK(world.bare("ls -A to").out.empty());
  CHECK(move_under(for_file, "file") == 0);
  CHECK(move_under(for_symlink, "link") == 0);
  CHECK(world.bare("ls -A to").out == "file\nlink\n");
  CHECK(move_under(Fd(), "directory") == 0);
  CHECK(world.has("to/directory"));
}

}  // namespace
}  // namespace cordon::test
