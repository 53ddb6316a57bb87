/* Reads and writes through the usual functions, and says what it found. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void) {
  char text[16] = "";
  errno = EDOM;
  int fd = open("made", O_WRONLY | O_CREAT | O_TRUNC, 0640);
  printf("write %zd\n", write(fd, "text", 4));
  fd = open("made", O_RDONLY | O_CLOEXEC);
  printf("read %zd, flags %o %d\n", read(fd, text, 9), fcntl(fd, F_GETFL), fcntl(fd, F_GETFD));
  for (const char* const* mode = (const char*[]){"r", "rb", "re", "r+", NULL}; *mode != NULL; ++mode) {
    FILE* stream = fopen("made", *mode);
    printf("%s: %s %d %ld\n", *mode, fgets(text, 9, stream), fcntl(fileno(stream), F_GETFD), ftell(stream));
    fclose(stream);
  }
  DIR* directory = opendir(".");
  printf("list %d %d, errno kept %d\n", readdir(directory) != NULL, fcntl(dirfd(directory), F_GETFD), errno == EDOM);
  closedir(directory);
  if (open("missing", O_RDONLY) < 0) puts(strerror(errno));
  if (fopen("made/x", "r") == NULL) puts(strerror(errno));
  if (opendir("made") == NULL) puts(strerror(errno));
  printf("rename %d\n", rename("made", "moved") + unlink("moved"));
  return 0;
}
