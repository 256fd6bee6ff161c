/* usage: small_stack return|exit BYTES. Leaks on a thread with a 64 KiB stack.
   With `exit`, a second such thread runs the exit handlers: HIP 6.3 crashes if the first does. */
#include "hip_api.h"
#include <pthread.h>
#include <string.h>

static void *leak(void *bytes) {
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, atoi(bytes));
  return NULL;
}

static void *leave(UNUSED void *nothing) { exit(0); }

static void on_small_stack(void *(*work)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 64 * 1024) == 0);
  REQUIRE(pthread_create(&thread, &attributes, work, argument) == 0);
  pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  void *warm_up; /* HIP 5.2's first free overflows a 64 KiB stack by itself. */
  HIP(hipMalloc(&warm_up, FREED_BYTES));
  HIP(hipFree(warm_up));

  on_small_stack(leak, argv[2]);
  if (strcmp(argv[1], "exit") == 0) on_small_stack(leave, NULL);
}
