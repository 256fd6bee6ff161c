/* More threads than the tracker has shards allocate and free from one stack, keep one block each,
   and make the peak together. Then they make and destroy events until they are killed. */
#include "hostile/hip_api.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 96, ROUNDS = 400, SMALL_BYTES = 64, KEPT_BYTES = 1000, SPIKE_BYTES = 4096 };

static pthread_barrier_t together;

FRAME static void *keep(void) {
  void *block;
  HIP(hipMalloc(&block, KEPT_BYTES));
  return block;
}

FRAME static void spike(void) {
  void *block;
  HIP(hipMalloc(&block, SPIKE_BYTES));
  pthread_barrier_wait(&together);
  HIP(hipFree(block));
}

static void *work(UNUSED void *nothing) {
  pthread_barrier_wait(&together);
  for (int round = 0; round < ROUNDS; round++) {
    void *block;
    HIP(hipMalloc(&block, SMALL_BYTES));
    HIP(hipFree(block));
  }
  keep();
  spike();
  if (pthread_barrier_wait(&together) == PTHREAD_BARRIER_SERIAL_THREAD) fputs("ready\n", stderr);
  for (;; usleep(20000)) {
    hipEvent_t event;
    HIP(hipEventCreate(&event));
    HIP(hipEventDestroy(event));
  }
  return NULL;
}

int main(void) {
  pthread_t thread;
  pthread_barrier_init(&together, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
  pthread_join(thread, NULL);
}
