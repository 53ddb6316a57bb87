#include "child/wipe_memory.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string_view>

#include "base/fd.h"

namespace cordon {
namespace {

// `line` is the start of a line of /proc/self/maps.
void wipe_mapping(std::string_view line) {
  const std::string_view mode = line.substr(line.find(' ') + 1, 4);
  if (mode[1] != 'w' || mode[3] != 'p' || line.find(" 00:00 0 ") == std::string_view::npos) return;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::from_chars(std::from_chars(line.begin(), line.end(), begin, 16).ptr + 1, line.end(), end, 16);
  // libc finds errno and the stack's canary through the head of the thread's control block.
  void* thread = reinterpret_cast<void*>(::pthread_self());  // NOLINT(performance-no-int-to-ptr)
  std::array<char, 128> head;
  std::memcpy(head.data(), thread, head.size());
  ::syscall(SYS_madvise, begin, end - begin, MADV_DONTNEED);
  std::memcpy(thread, head.data(), head.size());
}

}  // namespace

bool survives_wipe() {
  static const bool survives = [] {
    constexpr std::array kUsed{"open",     "read",     "write", "close",   "poll",    "recv",   "sendmsg",
                               "shutdown", "signalfd", "kill",  "waitpid", "syscall", "execve", "_exit"};
    void* libc = ::dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    return libc == nullptr || std::ranges::all_of(kUsed, [&](const char* name) {
             return ::dlsym(RTLD_DEFAULT, name) == ::dlsym(libc, name);
           });
  }();
  return survives;
}

void wipe_private_memory() {
  const Fd maps(::open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> buffer;
  std::array<char, 64> line;
  std::size_t length = 0;
  for (ssize_t got = 0; (got = ::read(maps.get(), buffer.data(), buffer.size())) > 0;) {
    for (const char c : std::string_view(buffer.data(), static_cast<std::size_t>(got))) {
      if (length < line.size()) line[length++] = c;
      if (c == '\n') wipe_mapping({line.data(), std::exchange(length, 0)});
    }
  }
}

}  // namespace cordon
