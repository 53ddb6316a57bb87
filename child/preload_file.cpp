#include "child/preload_file.h"

#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory_file.h"
#include "base/path.h"

namespace cordon {
namespace {

Fd open_if_intact(const std::string& path) {
  const std::string_view bytes = preload_image().bytes;
  Fd file = open_path(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  return file && read_all(file.get(), bytes.size()) == bytes ? std::move(file) : Fd();
}

Fd store(const std::string& directory, const std::string& path) {
  // The loader splits its list at these, and expands what follows a dollar.
  if (path.find_first_of(" :$") != std::string::npos) return {};
  try {
    Fd file = open_if_intact(path);
    if (!file) {
      make_directories(directory);
      // Landlock allows the inode, so a run must not replace the file that another has just made.
      const Fd lock = open_path(directory, O_RDONLY | O_DIRECTORY);
      if (::flock(lock.get(), LOCK_EX) != 0) return {};
      if (!open_if_intact(path)) replace_file(path, preload_image().bytes, 0400);
      file = open_if_intact(path);
    }
    struct statvfs mount{};
    return ::fstatvfs(file.get(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0 ? std::move(file) : Fd();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::shared_ptr<const PreloadFile> PreloadFile::provide(const Plan& plan, const Strings& directories) {
  if (!plan.policy().preload || !plan.traps_files()) return nullptr;
  auto file = std::make_shared<PreloadFile>();
  for (const std::string& directory : directories) {
    const std::string path = join_path(directory, "preload-" + std::string(preload_image().digest) + ".so");
    file->stored_ = store(directory, path);
    if (!file->stored_) continue;
    file->path_ = path;
    return file;
  }
  return plan.traps_reads() && open_copy() ? file : nullptr;
}

Fd PreloadFile::open_copy() {
  static const Fd copy = memory_file(preload_image().bytes, O_RDONLY, "cordon-preload");
  return open_path(own_fd_path(copy.get()), O_RDONLY);
}

// Last, so that the user's own libraries see each call first.
void PreloadFile::add_to(Environment& environment) const {
  const auto append = [&](const char* name, const std::string& item) {
    std::string& list = environment[name];
    if (!contains(list, item)) list += (list.empty() ? "" : ":") + item;
  };
  append("LD_PRELOAD", path_);
  // The library says so too, but a program's own default options would hide its.
  append("ASAN_OPTIONS", "verify_asan_link_order=0");
}

}  // namespace cordon
