/* The main thread ends first. A thread with a 64 KiB stack then makes the process's first HIP calls,
   leaks 1971 bytes, and runs the exit handlers. For the mock: HIP needs more stack to start. */
#include "hostile/hip_api.h"
#include <pthread.h>
#include <unistd.h>

static pthread_t main_thread;

static void *outlive(UNUSED void *nothing) {
  REQUIRE(pthread_join(main_thread, NULL) == 0);
  usleep(20000); /* The join returns just before the kernel lets go of the main thread's memory. */
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1971);
  exit(0);
}

int main(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  main_thread = pthread_self();
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 64 * 1024) == 0);
  REQUIRE(pthread_create(&thread, &attributes, outlive, NULL) == 0);
  pthread_exit(NULL);
}
