/* Prints the first line that http://HOST/ answers with. */
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
  if (argc != 2 || getaddrinfo(argv[1], "80", &wanted, &found) != 0) return puts("not found"), 1;
  int fd = socket(found->ai_family, SOCK_STREAM, 0);
  if (connect(fd, found->ai_addr, found->ai_addrlen) != 0) return perror("connect"), 1;
  dprintf(fd, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", argv[1]);
  char line[256] = "";
  return fgets(line, sizeof line, fdopen(fd, "r")) == NULL || fputs(line, stdout) < 0;
}
