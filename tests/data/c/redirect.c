/* A user's own preloaded library: opening "alias" opens "real". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

int open(const char* path, int flags, int mode) {
  int (*next)(const char*, int, int) = dlsym(RTLD_NEXT, "open");
  return next(strcmp(path, "alias") == 0 ? "real" : path, flags, mode);
}
