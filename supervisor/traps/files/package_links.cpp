#include "supervisor/traps/files/package_links.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include <cstdio>

#include "base/random.h"

namespace cordon {
namespace {

constexpr std::size_t kCopiedAtOnce = std::size_t{1} << 30;

bool copy_content(int from, int to) {
  ssize_t copied = 0;
  while ((copied = ::sendfile(to, from, nullptr, kCopiedAtOnce)) > 0) {
  }
  return copied == 0;
}

}  // namespace

void unlink_from_store(const Call& call, const Resolved& target) {
  if (!target.is(S_IFREG) || target.status->st_nlink < 2 || !target.parent ||
      (!contains(target.path, "/node_modules/") && !contains(target.path, "/site-packages/"))) {
    return;
  }
  const int directory = target.parent.get();
  const std::string name = std::string(kFreshPrefix) + random_hex(8);
  checked(act(call, [&]() -> long {
    // Opened as the caller wants it, so that the kernel has its say.
    const Fd original(open_without_links(directory, target.name.c_str(), O_RDWR | O_NONBLOCK));
    const Fd copy = original ? open_at(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600) : Fd();
    if (!copy) return -1;
    if (copy_content(original.get(), copy.get()) && ::fchmod(copy.get(), target.status->st_mode & 0777) == 0 &&
        ::renameat(directory, name.c_str(), directory, target.name.c_str()) == 0) {
      return 0;
    }
    const int error = errno;
    ::unlinkat(directory, name.c_str(), 0);
    errno = error;
    return -1;
  }));
  throw Restart{};
}

}  // namespace cordon
