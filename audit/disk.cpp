#include "audit/disk.h"

#include <sys/sysmacros.h>

#include <cstdio>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon {
namespace {

constexpr const char* kReadError = "file-unreadable";

std::string read_word(const std::string& path) {
  const auto text = try_read_file(path, 100);
  // A want of descriptors must not pass for a restart.
  if (!text && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) throw_errno(kReadError, "read " + path);
  return text ? std::string(trim(*text)) : "";
}

}  // namespace

Fd open_stored(const std::string& path) {
  Fd file = open_path(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO)) return file;
  const auto status = file ? status_of(file.get()) : std::nullopt;
  if (!status) throw_errno(kReadError, "read " + path);
  return S_ISREG(status->st_mode) ? std::move(file) : Fd();
}

std::optional<std::string> read_stored(const std::string& path, std::size_t limit) {
  const Fd file = open_stored(path);
  if (!file) return std::nullopt;
  auto content = read_all(file.get(), limit);
  if (!content && errno != EFBIG) throw_errno(kReadError, "read " + path);
  return std::move(content).value_or("");
}

bool is_read_error(const Error& error) {
  return error.code() == kReadError;
}

std::string boot_of(const std::string& path) {
  const dev_t device = status_of(path).value_or(FileStatus{}).st_dev;
  const std::string block = fmt::format("/sys/dev/block/{}:{}", major(device), minor(device));
  std::string attaching = major(device) == 0 ? "" : read_word(block + "/diskseq");
  if (major(device) != 0 && attaching.empty()) attaching = read_word(block + "/../diskseq");  // of a partition
  return read_word("/proc/sys/kernel/random/boot_id") + "/" + attaching;
}

bool sync_path(const std::string& path) {
  const Fd file = open_path(path, O_RDONLY | O_NONBLOCK);
  return file && ::fsync(file.get()) == 0;
}

void replace_file_durably(const std::string& path, std::string_view content) {
  const std::string temporary = path + ".tmp-" + random_hex(6);
  Fd file = open_path(temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file || !write_all(file.get(), content) || ::fsync(file.get()) != 0 ||
      ::rename(temporary.c_str(), path.c_str()) != 0) {
    const int error = errno;
    ::unlink(temporary.c_str());
    errno = error;
    throw_errno("file-not-written", "write " + path);
  }
  file.reset();
  sync_path(std::string(parent_path(path)));
}

}  // namespace cordon
