#include "tests/support/own_etc.h"

#include <sched.h>
#include <sys/mount.h>

#include <fmt/format.h>

#include "base/error.h"
#include "base/path.h"

namespace cordon::test {
namespace {

void need(bool succeeded) {
  if (!succeeded) skip("cannot make namespaces: " + errno_text(errno));
}

void become_root() {
  const std::string uid_map = fmt::format("0 {} 1", ::geteuid());
  const std::string gid_map = fmt::format("0 {} 1", ::getegid());
  need(::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
  need(write_all(open_path("/proc/self/setgroups", O_WRONLY).get(), "deny"));
  need(write_all(open_path("/proc/self/uid_map", O_WRONLY).get(), uid_map));
  need(write_all(open_path("/proc/self/gid_map", O_WRONLY).get(), gid_map));
}

}  // namespace

ManagedWorld::ManagedWorld() {
  if (::geteuid() != 0 || ::unshare(CLONE_NEWNS) != 0) become_root();
  need(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
  // Entry by entry, since an overlay cannot be laid over a container's /etc, which has mounts in it. Nothing is mounted
  // beneath the World, whose removal would reach the host's files.
  const Fd real = open_path("/etc", O_RDONLY | O_DIRECTORY);
  const Strings names = list_directory("/etc");
  const std::string etc = "/etc";
  need(::mount("none", "/etc", "tmpfs", 0, "mode=755") == 0);
  for (const std::string& name : names) {
    const std::string source = join_path(own_fd_path(real.get()), name);
    const std::string target = join_path(etc, name);
    if (name == "cordon" || name == "passwd" || name == "nsswitch.conf") continue;
    if (const auto link = read_link(source)) {
      REQUIRE(::symlink(link->c_str(), target.c_str()) == 0);
      continue;
    }
    is_directory(source) ? make_directories(target, 0755) : replace_file(target, "");
    REQUIRE(::mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0);
  }
  replace_file(etc + "/passwd", fmt::format("root:*:0:0::{0}:/bin/sh\ndev:*:4242:4242::{0}:/bin/sh\n", home), 0644);
  replace_file(etc + "/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n", 0644);
  make_directories(etc + "/cordon/policy.d", 0755);
}

std::string ManagedWorld::manage(const std::string& json, const std::string& name) const {
  return write("/etc/cordon/" + name, json);
}

}  // namespace cordon::test
