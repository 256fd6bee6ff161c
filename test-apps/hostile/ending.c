/* usage: ending HOW BYTES. Leaks one block, then ends in an awkward way. */
#include "hip_api.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int *volatile nowhere;

static void *exit_from_thread(UNUSED void *nothing) { exit(6); }

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, atoi(argv[2]));

  const char *how = argv[1];
  if (strcmp(how, "exit") == 0) exit(3);
  if (strcmp(how, "_exit") == 0) _exit(4);
  if (strcmp(how, "quick_exit") == 0) quick_exit(5);
  if (strcmp(how, "abort") == 0) abort();
  if (strcmp(how, "segv") == 0) *nowhere = 1;
  if (strcmp(how, "term") == 0) raise(SIGTERM);
  if (strcmp(how, "kill") == 0) raise(SIGKILL);
  if (strcmp(how, "exec") == 0) execl("./linked", "./linked", "1219", NULL);
  if (strcmp(how, "chdir") == 0) return chdir("/");
  if (strcmp(how, "close_stderr") == 0) return fclose(stderr);
  if (strcmp(how, "close_all") == 0) {
    for (int fd = 0; fd < 4096; fd++) close(fd);
    _exit(0); /* HIP 6.3 aborts in its exit handlers without the driver's descriptor. */
  }
  if (strcmp(how, "reuse_stderr") == 0) { /* A data file takes over descriptor 2. */
    int data = open("reuse_stderr.out", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    return dup2(data, 2) != 2 || write(2, "data\n", 5) != 5;
  }
  if (strcmp(how, "thread_exit") == 0) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, exit_from_thread, NULL) == 0);
    pthread_join(thread, NULL);
  }
  REQUIRE(!"unknown or failed ending");
}
