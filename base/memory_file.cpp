#include "base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

namespace cordon {

Fd memory_file(std::string_view text, int flags, const char* label) {
  Fd file(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int seals = (flags & O_ACCMODE) == O_RDONLY ? F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK : 0;
  if (!file || ::fchmod(file.get(), 0600) != 0 || !write_all(file.get(), text) ||
      ::lseek(file.get(), 0, SEEK_SET) != 0 || ::fcntl(file.get(), F_ADD_SEALS, seals | F_SEAL_SEAL) != 0 ||
      ::fcntl(file.get(), F_SETFL, flags & O_APPEND) != 0) {
    return {};
  }
  return file;
}

}  // namespace cordon
