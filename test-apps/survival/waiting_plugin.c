/* Its constructor, which holds the loader's lock, waits for threads that make the process's first HIP
   calls and contend for every lock in them. Then it leaks 1961 bytes.
   For the mock: a real runtime needs the loader's lock itself. */
#include "hostile/hip_api.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 6, ROUNDS = 3000 };

static void *churn(UNUSED void *nothing) {
  for (int i = 0; i < ROUNDS; i++) {
    void *block;
    HIP(hipMalloc(&block, FREED_BYTES));
    HIP(hipFree(block));
  }
  return NULL;
}

__attribute__((constructor)) static void load(void) {
  alarm(100);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, churn, NULL) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1961);
}
