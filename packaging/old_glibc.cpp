// UNTIL glibc 2.36: what GCC's static runtime asks of a newer glibc than a release may need. These definitions are the
// executable's own, so the runtime binds to them and to no versioned symbol.

#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>

#if __GLIBC_PREREQ(2, 36)

namespace {

struct Search {
  std::uintptr_t address = 0;
  void* unwind_table = nullptr;
};

int find_unwind_table(dl_phdr_info* object, std::size_t, void* data) {
  Search& search = *static_cast<Search*>(data);
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto holds_address = [&](const auto& segment) {
    return segment.p_type == PT_LOAD && search.address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_address)) return 0;
  for (const auto& segment : segments) {
    if (segment.p_type == PT_GNU_EH_FRAME)
      search.unwind_table = reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr);
  }
  return 1;
}

}  // namespace

// The unwinder reads only the table's address.
extern "C" int _dl_find_object(void* address, dl_find_object* result) noexcept {
  Search search{.address = reinterpret_cast<std::uintptr_t>(address)};
  if (::dl_iterate_phdr(find_unwind_table, &search) == 0) return -1;
  *result = {.dlfo_eh_frame = search.unwind_table};
  return 0;
}

// One of std::random_device's sources.
extern "C" std::uint32_t arc4random() noexcept {
  std::uint32_t value = 0;
  if (::getentropy(&value, sizeof value) != 0) std::abort();
  return value;
}

#endif
