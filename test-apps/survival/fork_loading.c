/* usage: fork_loading CHILDREN. One thread keeps meeting call sites that are new to hipleak, while the
   other forks children that only load a library, as `import` and getpwnam do. Prints how many hung. */
#include "hostile/hip_api.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEN_TIMES(code) code code code code code code code code code code

enum { PATIENCE_SECONDS = 30, AT_ONCE = 4 };

static atomic_bool stop;
/* The program's own dlopen must not be under way at a fork. */
static pthread_mutex_t loader = PTHREAD_MUTEX_INITIALIZER;

static void *meet_call_sites(UNUSED void *nothing) {
  while (!stop) {
    void *block;
    TEN_TIMES(TEN_TIMES(HIP(hipMalloc(&block, FREED_BYTES)); HIP(hipFree(block));))
    /* Every site is new again once a library has come and gone. */
    pthread_mutex_lock(&loader);
    dlclose(dlopen("libanl.so.1", RTLD_NOW));
    pthread_mutex_unlock(&loader);
  }
  return NULL;
}

static int next_child_hung(void) {
  int status;
  REQUIRE(wait(&status) > 0 && (status == 0 || WTERMSIG(status) == SIGALRM));
  return status != 0;
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  HIP(hipFree(NULL));
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, meet_call_sites, NULL) == 0);
  int hung = 0;
  for (int forks = 0; forks < atoi(argv[1]) && !hung; forks += AT_ONCE) {
    for (int i = 0; i < AT_ONCE; i++) {
      pthread_mutex_lock(&loader);
      if (fork() == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(!dlopen("libresolv.so.2", RTLD_NOW));
      }
      pthread_mutex_unlock(&loader);
    }
    for (int i = 0; i < AT_ONCE; i++) hung += next_child_hung();
  }
  stop = 1;
  pthread_join(thread, NULL);
  printf("%d hung\n", hung);
}
