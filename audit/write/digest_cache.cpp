#include "audit/write/digest_cache.h"

#include <ctime>

#include <fmt/format.h>

#include "audit/merkle.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

std::string version_of(const FileStatus& file) {
  return fmt::format("1 {}.{} {} ", file.st_ctim.tv_sec, file.st_ctim.tv_nsec, file.st_size);
}

}  // namespace

std::string executable_digest(const std::string& state_dir, int fd) {
  constexpr off_t kWorthCaching = 65536;
  const auto status = fd >= 0 ? status_of(fd) : std::nullopt;
  if (!status || !S_ISREG(status->st_mode)) return "";
  const std::string cache = fmt::format("{}/digests/{:x}-{}", state_dir, status->st_dev, status->st_ino);
  const std::string version = version_of(*status);
  const auto cached = status->st_size >= kWorthCaching ? try_read_file(cache, 256) : std::nullopt;
  if (cached && cached->starts_with(version) && cached->size() == version.size() + 64) {
    return cached->substr(version.size());
  }
  // A second change within one tick of the clock would leave the change time as it is.
  const bool settled = status->st_ctime + 1 < ::time(nullptr);
  std::string digest = file_sha256_hex(fd);
  if (digest.empty()) digest = file_sha256_hex(open_path(own_fd_path(fd), O_RDONLY).get());  // `fd` may be O_PATH
  const auto after = status_of(fd);
  if (digest.empty() || status->st_size < kWorthCaching || !settled || !after || version_of(*after) != version) {
    return digest;
  }
  try {
    make_directories(state_dir + "/digests");
    replace_file(cache, version + digest);
  } catch (const Error&) {
    return digest;  // the cache only saves time
  }
  return digest;
}

}  // namespace cordon
