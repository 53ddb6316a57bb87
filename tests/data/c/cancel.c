/* Cancels threads that wait to open a FIFO. Built with -fexceptions, the clean-up needs the stack to be unwound. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void say(void* text) { puts(text); }

static void* wait_in_open(void* flags) {
  pthread_cleanup_push(say, "cleaned up");
  open("fifo", *(int*)flags);
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  mkfifo("fifo", 0600);
  for (int flags = O_RDONLY; flags <= O_WRONLY; ++flags) {
    pthread_t thread;
    void* result = NULL;
    pthread_create(&thread, NULL, wait_in_open, &flags);
    usleep(50000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    puts(result == PTHREAD_CANCELED ? "cancelled" : "returned");
  }
  return 0;
}
