#include "rollback/objects.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "audit/merkle.h"
#include "base/file.h"
#include "base/path.h"
#include "rollback/entry.h"

namespace cordon {
namespace {

constexpr off_t kWorthSharing = 16384;

void copy_range(int from, int to, off_t begin, off_t end) {
  insist(::lseek(to, begin, SEEK_SET) >= 0);
  while (begin < end) {
    const ssize_t sent = ::sendfile(to, from, &begin, static_cast<std::size_t>(end - begin));
    if (sent == 0) return;
    insist(sent > 0 || errno == EINTR);
  }
}

std::string digest_of(int file) {
  std::string digest = file_sha256_hex(file);
  insist(!digest.empty());
  return digest;
}

}  // namespace

void copy_content(int from, int to) {
  if (::ioctl(to, FICLONE, from) == 0) return;
  const off_t size = ::lseek(from, 0, SEEK_END);
  insist(size >= 0);
  for (off_t at = 0; at < size;) {
    const off_t data = ::lseek(from, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    const off_t hole = data < 0 ? size : ::lseek(from, data, SEEK_HOLE);
    insist(hole >= 0);
    copy_range(from, to, data < 0 ? at : data, hole);
    at = hole;
  }
  insist(::ftruncate(to, size) == 0);
}

std::string ObjectStore::save(int file) const {
  const auto before = status_of(file);
  std::string name = digest_of(file);
  if (exists(join_path(directory_, name))) return name;
  const std::string temporary = directory_ + "/incoming";
  Fd copy = open_path(temporary, O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (!copy && errno == ENOENT && ::mkdir(directory_.c_str(), 0700) == 0) {
    ::chmod(directory_.c_str(), 0700);
    copy = open_path(temporary, O_RDWR | O_CREAT | O_TRUNC, 0600);
  }
  // This thread's umask is whatever the sandbox last used.
  insist(copy && ::fchmod(copy.get(), 0600) == 0);
  try {
    copy_content(file, copy.get());
    // Something outside the sandbox may be writing to the file.
    const auto after = status_of(file);
    const bool steady = before && after && before->st_size == after->st_size &&
                        before->st_ctim.tv_sec == after->st_ctim.tv_sec &&
                        before->st_ctim.tv_nsec == after->st_ctim.tv_nsec;
    if (!steady) name = digest_of(copy.get());
    insist(::rename(temporary.c_str(), join_path(directory_, name).c_str()) == 0);
  } catch (const SystemFailure&) {
    ::unlink(temporary.c_str());
    throw;
  }
  return name;
}

Fd ObjectStore::open_verified(const std::string& name) const {
  Fd object = open_path(join_path(directory_, base_name(name)), O_RDONLY | O_NONBLOCK);
  if (!object || file_sha256_hex(object.get()) != name) throw SystemFailure{EBADMSG};
  return object;
}

void ObjectStore::share(const std::string& pool) const {
  for (const std::string& name : list_directory(directory_)) {
    const std::string own = join_path(directory_, name);
    const std::string shared = join_path(pool, name);
    const auto status = link_status_of(own);
    if (!status || status->st_size < kWorthSharing || name == "incoming") continue;
    ::mkdir(pool.c_str(), 0700);
    if (::link(own.c_str(), shared.c_str()) == 0 || errno != EEXIST) continue;
    const std::string temporary = directory_ + "/incoming";
    if (::link(shared.c_str(), temporary.c_str()) != 0) continue;
    if (file_sha256_hex(open_path(temporary, O_RDONLY).get()) == name) ::rename(temporary.c_str(), own.c_str());
    ::unlink(temporary.c_str());
  }
}

void sweep_pool(const std::string& pool) {
  for (const std::string& name : list_directory(pool)) {
    const std::string path = join_path(pool, name);
    const auto status = link_status_of(path);
    if (status && status->st_nlink == 1) ::unlink(path.c_str());
  }
}

}  // namespace cordon
