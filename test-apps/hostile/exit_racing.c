/* usage: exit_racing exit|_exit|unguarded BYTES. Ends while two threads are inside HIP.
   The threads churn events, which keeps the count of device allocations exact.
   HIP 6.3 itself can crash on an event created during its teardown, so with `exit` the threads
   change to empty allocations once exit begins. `unguarded` does not: it suits a stand-in HIP. */
#include "hip_api.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 2 };

static atomic_int rounds, exiting, changed_over;

static void *churn(UNUSED void *nothing) {
  for (hipEvent_t event; !exiting; rounds++) {
    HIP(hipEventCreate(&event));
    HIP(hipEventDestroy(event));
  }
  changed_over++;
  for (void *block;;) hipMalloc(&block, 0);
  return NULL;
}

static void change_over(void) {
  exiting = 1;
  while (changed_over < THREADS) usleep(1000);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, atoi(argv[2]));
  pthread_t thread;
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&thread, NULL, churn, NULL) == 0);
  while (rounds < 1000) usleep(1000);
  if (strcmp(argv[1], "_exit") == 0) _exit(0);
  if (strcmp(argv[1], "exit") == 0) atexit(change_over);
}
