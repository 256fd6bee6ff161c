/* A thread with a cancellation pending makes the first HIP calls, enough of them to grow the recording,
   and leaks 1951 bytes. It must get as far as its own cancellation point.
   For the mock, whose calls have no such point. */
#include "hostile/hip_api.h"
#include <pthread.h>

enum { EVENTS = 5000 };

static hipEvent_t events[EVENTS];
static int finished;

static void *work(UNUSED void *nothing) {
  pthread_cancel(pthread_self());
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1951);
  for (int i = 0; i < EVENTS; i++) HIP(hipEventCreate(&events[i]));
  for (int i = 0; i < EVENTS; i++) HIP(hipEventDestroy(events[i]));
  finished = 1;
  pthread_testcancel();
  return NULL;
}

int main(void) {
  pthread_t thread;
  void *result;
  REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, &result) == 0);
  REQUIRE(finished && result == PTHREAD_CANCELED);
}
