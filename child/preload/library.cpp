// The library that is preloaded into the sandbox's programs. It is no part of the fence.
//
// It marks an open that only reads, so that the kernel answers it alone, and makes a refused one again for the
// supervisor to see. And it repeats a trapped call that a signal interrupted before it began, which outside could not
// have happened.
//
// It names no library that it needs, so it loads beside any glibc or musl. Both architectures pass six integer or
// pointer arguments in registers, variadic or not, so one signature serves every function.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdio>

#include "child/preload/mark.h"

// A program need have no C library at all, and then calls nothing here.
#pragma weak __errno_location
#pragma weak dl_iterate_phdr
#pragma weak fdopen
#pragma weak fdopendir
// Before glibc 2.34 these are in libraries that a program need not have loaded.
#pragma weak dlsym
#pragma weak pthread_setcanceltype
extern "C" [[gnu::weak]] void* old_dlopen(const char* file, int mode) __asm__("__libc_dlopen_mode");
extern "C" [[gnu::weak]] void* old_dlsym(void* library, const char* name) __asm__("__libc_dlsym");

namespace {

struct Arguments {
  long a, b, c, d, e, f;
};

void* find_hidden(const char* name) {
  return &dlsym != nullptr ? dlsym(RTLD_NEXT, name) : old_dlsym(old_dlopen("libc.so.6", RTLD_LAZY), name);
}

// musl's loader takes open64 for open, and so on, but its dlsym does not.
void* find_without_64(const char* name) {
  char shorter[32];
  char* end = shorter;
  for (; *name != '\0'; ++name) {
    if (*name != '6' && *name != '4') *end++ = *name;
  }
  *end = '\0';
  return find_hidden(shorter);
}

// The definition that this library's hides.
struct Next {
  const char* name;
  void* address;

  void* find() {
    void* found = __atomic_load_n(&address, __ATOMIC_RELAXED);
    if (found != nullptr) return found;
    found = find_hidden(name);
    if (found == nullptr) found = find_without_64(name);
    __atomic_store_n(&address, found, __ATOMIC_RELAXED);
    return found;
  }

  long operator()(const Arguments& with) {
    using Function = long (*)(long, long, long, long, long, long);
    if (void* found = find()) return reinterpret_cast<Function>(found)(with.a, with.b, with.c, with.d, with.e, with.f);
    errno = ENOSYS;  // the program looked for a function that its C library lacks, and found ours
    return -1;
  }
};

unsigned long libc_start = 0;
unsigned long libc_size = 0;

// Returns a negative errno on failure. The mark is cleared, lest a later open by other code seem to bear it.
long system_call(long number, long a, long b, long c = 0, long d = 0, unsigned long e = 0) {
#if defined(__x86_64__)
  register long r10 __asm__("r10") = d;
  register unsigned long r8 __asm__("r8") = e;
  __asm__ volatile("syscall; xor %%r8d, %%r8d"
                   : "+a"(number), "+r"(r8)
                   : "D"(a), "S"(b), "d"(c), "r"(r10)
                   : "rcx", "r11", "memory", "cc");
  return number;
#elif defined(__aarch64__)
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = a;
  register long x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d;
  register unsigned long x4 __asm__("x4") = e;
  __asm__ volatile("svc 0; mov x4, xzr" : "+r"(x0), "+r"(x4) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
#else
#error "no system call sequence for this architecture"
#endif
}

long word(const void* pointer) {
  return reinterpret_cast<long>(pointer);
}

bool failed_with(long result, int error) {
  return static_cast<int>(result) == -1 && errno == error;
}

long fail(long error) {
  errno = error == cordon::kRefusalSeen ? EACCES : static_cast<int>(error);
  return -1;
}

// Makes the call. If it is interrupted, `again` makes it once more, or gives up by failing with ERESTART.
template <typename Again>
long repeating(Next& next, const Arguments& with, Again again, long failure = -1) {
  const int before = errno;
  long result = next(with);
  while (failure == 0 ? result == 0 && errno == EINTR : failed_with(result, EINTR)) {
    errno = before;
    result = again();
  }
  if (errno == ERESTART && before != ERESTART) errno = EINTR;
  return result;
}

long never_waits(Next& next, const Arguments& with) {
  return repeating(next, with, [&] { return next(with); });
}

long makes_stream(Next& next, const Arguments& with) {
  return repeating(next, with, [&] { return next(with); }, 0);
}

bool is_fifo(long directory, long path) {
  struct stat status;
  return system_call(SYS_newfstatat, directory, path, word(&status), 0) == 0 && S_ISFIFO(status.st_mode);
}

// The failed call has filled in the six letters, which `suffix` more follow.
template <long Arguments::* kSuffix, long kFailure = -1>
long fills_template(Next& next, const Arguments& with) {
  const auto again = [&] {
    char* end = reinterpret_cast<char*>(with.a);
    while (*end != '\0') ++end;
    if constexpr (kSuffix != nullptr) end -= static_cast<int>(with.*kSuffix);
    for (int i = 1; i <= 6; ++i) end[-i] = 'X';
    return next(with);
  };
  return repeating(next, with, again, kFailure);
}

// Another library's wrapper, such as fakeroot's or a sanitizer's, must see the call.
bool is_libcs(Next& next) {
  return reinterpret_cast<unsigned long>(next.find()) - libc_start < libc_size;
}

bool needs_supervisor(long result) {
  return result == -EACCES || result == -EINTR;
}

// As the C library's, it is a point at which a thread can be cancelled.
long marked_open(long directory, long path, long flags) {
  int before = PTHREAD_CANCEL_DEFERRED;
  if (&pthread_setcanceltype != nullptr) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &before);
  const long result = system_call(SYS_openat, directory, path, flags, 0, cordon::kOpenMark);
  if (&pthread_setcanceltype != nullptr) pthread_setcanceltype(before, nullptr);
  return result;
}

// The supervisor answers with a copy of pnpm's record of its store: see supervisor/services/tool_stores.cpp.
bool may_be_adjusted(long path) {
  constexpr char kName[] = ".modules.yaml";
  const char* name = reinterpret_cast<const char*>(path);
  for (const char* at = name; *at != '\0'; ++at) {
    if (*at == '/') name = at + 1;
  }
  for (const char c : kName) {
    if (*name++ != c) return false;
  }
  return true;
}

// `flags` is the member of `with` that holds them.
long open_file(Next& next, Arguments& with, long directory, long path, long& flags) {
  const long asked = static_cast<int>(flags);
  if ((asked & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0 && is_libcs(next)) {
    const long result = marked_open(directory, path, asked);
    if (result == -EINTR && is_fifo(directory, path)) return fail(EINTR);
    if (result >= 0 && may_be_adjusted(path)) {
      system_call(SYS_close, result, 0);
    } else if (!needs_supervisor(result)) {
      return result < 0 ? fail(-result) : result;
    }
  }
  // Without waiting, which tells whether the first had been.
  return repeating(next, with, [&] {
    if ((asked & (O_NONBLOCK | O_PATH)) != 0) return next(with);
    const bool fifo = is_fifo(directory, path);
    if (fifo && (asked & O_ACCMODE) == O_RDONLY) return fail(ERESTART);
    flags = asked | O_NONBLOCK;
    const long result = next(with);
    if (static_cast<int>(result) >= 0) system_call(SYS_fcntl, result, F_SETFL, asked);
    return failed_with(result, fifo ? ENXIO : EWOULDBLOCK) ? fail(ERESTART) : result;
  });
}

long opens(Next& next, Arguments with) {
  return open_file(next, with, AT_FDCWD, with.a, with.b);
}

long opens_at(Next& next, Arguments with) {
  return open_file(next, with, static_cast<int>(with.a), with.b, with.c);
}

long creates(Next& next, const Arguments& with) {
  return repeating(next, with, [&] { return is_fifo(AT_FDCWD, with.a) ? fail(ERESTART) : next(with); });
}

// Negative unless the mode of fopen asks only for plain reading.
long reading_flags(const char* mode) {
  long flags = *mode == 'r' ? O_RDONLY : -1;
  while (flags >= 0 && *++mode != '\0') flags = *mode == 'e' ? O_CLOEXEC : *mode == 'b' || *mode == 't' ? flags : -1;
  return flags;
}

long opens_stream(Next& next, const Arguments& with) {
  const long flags = is_libcs(next) ? reading_flags(reinterpret_cast<const char*>(with.b)) : -1;
  const long fd = flags >= 0 ? marked_open(AT_FDCWD, with.a, flags) : -EACCES;
  if (fd == -EINTR && is_fifo(AT_FDCWD, with.a)) return fail(EINTR) + 1;
  if (needs_supervisor(fd))
    return repeating(next, with, [&] { return is_fifo(AT_FDCWD, with.a) ? fail(ERESTART) + 1 : next(with); }, 0);
  if (fd < 0) return fail(-fd) + 1;
  FILE* stream = fdopen(static_cast<int>(fd), "r");
  if (stream == nullptr) system_call(SYS_close, fd, 0);
  return word(stream);
}

long opens_directory(Next& next, const Arguments& with) {
  constexpr long kFlags = O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC;
  const long fd = is_libcs(next) ? system_call(SYS_openat, AT_FDCWD, with.a, kFlags, 0, cordon::kOpenMark) : -EACCES;
  if (needs_supervisor(fd)) return makes_stream(next, with);
  if (fd < 0) return fail(-fd) + 1;
  DIR* stream = fdopendir(static_cast<int>(fd));
  if (stream == nullptr) system_call(SYS_close, fd, 0);
  return word(stream);
}

long connects(Next& next, const Arguments& with) {
  return repeating(next, with, [&] {
    const long flags = system_call(SYS_fcntl, with.a, F_GETFL);
    if ((flags & O_NONBLOCK) != 0) return next(with);
    unsigned char state = 0;  // the first member of tcp_info
    socklen_t length = sizeof state;
    if (system_call(SYS_getsockopt, with.a, IPPROTO_TCP, TCP_INFO, word(&state),
                    reinterpret_cast<unsigned long>(&length)) == 0) {
      return state == TCP_CLOSE ? next(with) : state == TCP_SYN_SENT ? fail(ERESTART) : 0;
    }
    system_call(SYS_fcntl, with.a, F_SETFL, flags | O_NONBLOCK);
    const long result = next(with);
    system_call(SYS_fcntl, with.a, F_SETFL, flags);
    return failed_with(result, EAGAIN) ? fail(ERESTART) : result;
  });
}

template <long Arguments::* kFlags>
long sends(Next& next, Arguments with) {
  const long asked = with.*kFlags;
  return repeating(next, with, [&] {
    const bool waits = (asked & MSG_DONTWAIT) == 0 && (system_call(SYS_fcntl, with.a, F_GETFL) & O_NONBLOCK) == 0;
    with.*kFlags = asked | MSG_DONTWAIT;
    const long result = next(with);
    return waits && failed_with(result, EAGAIN) ? fail(ERESTART) : result;
  });
}

constexpr auto makes_temporary = fills_template<nullptr>;
constexpr auto makes_suffixed = fills_template<&Arguments::b>;
constexpr auto makes_temporary_directory = fills_template<nullptr, 0>;
constexpr auto sends_message = sends<&Arguments::c>;
constexpr auto sends_to = sends<&Arguments::d>;

// clang-format off
#define CORDON_FUNCTIONS(X) \
  X(open, opens) X(openat, opens_at) X(creat, creates) X(opendir, opens_directory) X(fopen, opens_stream) \
  X(tmpfile, makes_stream) X(mkstemp, makes_temporary) X(mkostemp, makes_temporary) X(mkstemps, makes_suffixed) \
  X(mkostemps, makes_suffixed) X(mkdtemp, makes_temporary_directory) X(scandir, never_waits) X(truncate, never_waits) \
  X(mkdir, never_waits) X(mkdirat, never_waits) X(mkfifo, never_waits) X(mkfifoat, never_waits) \
  X(symlink, never_waits) X(symlinkat, never_waits) X(link, never_waits) X(linkat, never_waits) \
  X(unlink, never_waits) X(unlinkat, never_waits) X(rmdir, never_waits) X(remove, never_waits) \
  X(rename, never_waits) X(renameat, never_waits) X(chmod, never_waits) X(fchmod, never_waits) \
  X(fchmodat, never_waits) X(chown, never_waits) X(lchown, never_waits) X(fchown, never_waits) \
  X(fchownat, never_waits) X(utime, never_waits) X(utimes, never_waits) X(lutimes, never_waits) \
  X(futimes, never_waits) X(futimens, never_waits) X(utimensat, never_waits) X(setxattr, never_waits) \
  X(lsetxattr, never_waits) X(fsetxattr, never_waits) X(removexattr, never_waits) X(lremovexattr, never_waits) \
  X(fremovexattr, never_waits) X(execve, never_waits) X(execv, never_waits) X(execvp, never_waits) \
  X(execvpe, never_waits) X(fexecve, never_waits) X(socket, never_waits) X(socketpair, never_waits) \
  X(bind, never_waits) X(listen, never_waits) X(connect, connects) X(sendto, sends_to) X(sendmsg, sends_message) \
  X(sendmmsg, sends_to) X(kill, never_waits) X(killpg, never_waits) X(sigqueue, never_waits) \
  X(setpriority, never_waits) X(sched_setaffinity, never_waits) X(shm_open, never_waits) X(shm_unlink, never_waits) \
  X(posix_openpt, never_waits) X(shmget, never_waits) X(shmctl, never_waits) X(raise, never_waits)
// musl lacks these, and so does an old glibc some.
#define CORDON_GLIBC_FUNCTIONS(X) \
  X(open64, opens) X(openat64, opens_at) X(__open_2, opens) X(__open64_2, opens) X(__openat_2, opens_at) \
  X(__openat64_2, opens_at) X(creat64, creates) X(fopen64, opens_stream) X(tmpfile64, makes_stream) \
  X(mkstemp64, makes_temporary) X(mkostemp64, makes_temporary) X(mkstemps64, makes_suffixed) \
  X(mkostemps64, makes_suffixed) X(scandir64, never_waits) X(truncate64, never_waits) X(renameat2, never_waits) \
  X(mknod, never_waits) X(mknodat, never_waits)
// clang-format on

#define CORDON_NEXT(name, how) Next next_##name{#name, nullptr};
CORDON_FUNCTIONS(CORDON_NEXT)
CORDON_GLIBC_FUNCTIONS(CORDON_NEXT)

int note_if_libc(dl_phdr_info* object, size_t /*size*/, void* inside) {
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const unsigned long start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
    const unsigned long size = object->dlpi_phdr[i].p_memsz;
    if (object->dlpi_phdr[i].p_type != PT_LOAD || reinterpret_cast<unsigned long>(inside) - start >= size) continue;
    libc_start = start;
    libc_size = size;
    return 1;
  }
  return 0;
}

// dlsym takes the loader's lock, which is not safe in a signal handler or beside a dlopen. So it is done with now.
[[gnu::constructor]] void start() {
  if (&dl_iterate_phdr == nullptr) return;
  const int before = errno;
  Next anchor{"getppid", nullptr};
  dl_iterate_phdr(note_if_libc, anchor.find());
#define CORDON_FIND(name, how) next_##name.find();
  CORDON_FUNCTIONS(CORDON_FIND)
  // A failed search is slow, and leaves a message that the program must not find.
  if (&dlsym != nullptr && Next{"gnu_get_libc_version", nullptr}.find() != nullptr) {
    CORDON_GLIBC_FUNCTIONS(CORDON_FIND)
  }
  if (&dlsym != nullptr) reinterpret_cast<char* (*)()>(Next{"dlerror", nullptr}.find())();
  errno = before;
}

}  // namespace

#pragma GCC visibility push(default)

#define CORDON_DEFINE(name, how)                                                              \
  extern "C" long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
  long wrap_##name(long a, long b, long c, long d, long e, long f) {                          \
    return how(next_##name, {a, b, c, d, e, f});                                              \
  }
CORDON_FUNCTIONS(CORDON_DEFINE)
CORDON_GLIBC_FUNCTIONS(CORDON_DEFINE)

// GCC's AddressSanitizer would refuse to start behind another library.
extern "C" const char* asan_options() __asm__("__asan_default_options");
const char* asan_options() {
  return "verify_asan_link_order=0";
}
