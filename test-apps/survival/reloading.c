/* usage: reloading PLUGIN. Opens and closes the plugin 200 times, while two threads call HIP. */
#include "hostile/hip_api.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { LOADS = 200, THREADS = 2 };

static atomic_bool stop;

static void use_hip(void) {
  hipEvent_t event;
  HIP(hipEventCreate(&event));
  HIP(hipEventDestroy(event));
}

static void *churn(UNUSED void *nothing) {
  for (; !stop; usleep(50)) use_hip();
  return NULL;
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  alarm(150);
  use_hip(); /* The runtime loads libraries of its own as it starts. */
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, churn, NULL) == 0);
  for (int i = 0; i < LOADS; i++) {
    void *plugin = dlopen(argv[1], RTLD_NOW);
    REQUIRE(plugin && dlclose(plugin) == 0);
  }
  stop = 1;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
