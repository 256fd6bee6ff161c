/* usage: racing [racy]. Two threads make and destroy their own events, and one leaks 2001 bytes.
   With `racy` they also share a counter. `racing_checked` is built with ThreadSanitizer.
   With START_ON_MAIN set, the first call is that of the one thread whose locals are never destroyed. */
#include "hostile/hip_api.h"
#include <pthread.h>

#include "../../include/hipleak.h"

/* The mock's blocks are host memory, which valgrind must be able to reach. */
void *kept;
int shared_counter;

static void *work(void *racy) {
  for (int i = 0; i < 200; i++) {
    hipEvent_t event;
    HIP(hipEventCreate(&event));
    if (racy) shared_counter++;
    hipleak_mark("step");
    HIP(hipEventDestroy(event));
  }
  return NULL;
}

int main(UNUSED int argc, char **argv) {
  pthread_t thread;
  if (getenv("START_ON_MAIN")) work(NULL);
  REQUIRE(pthread_create(&thread, NULL, work, argv[1]) == 0);
  work(argv[1]);
  HIP(hipMalloc(&kept, 2001));
  pthread_join(thread, NULL);
  puts("finished");
}
