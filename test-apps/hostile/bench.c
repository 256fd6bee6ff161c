/* usage: bench hip|malloc DEPTH hot|varied|uneven THREADS PAIRS
   Times PAIRS allocate/free pairs on each thread, DEPTH frames down. `hot` repeats one stack and
   `varied` draws from 4,096. So does `uneven`, whose frames differ in size, so that hardly any stays
   in its place. `malloc` runs the same loop for heap profilers such as heaptrack. */
#include "call_paths.h"
#include <pthread.h>
#include <string.h>
#include <time.h>

enum { MAX_THREADS = 64, VARIED_STACKS = 4096, BYTES = 64 };

static void (*pair)(void);
static int depth, varied, uneven;
static long pairs;

FRAME static void hip_pair(void) {
  void *block;
  HIP(hipMalloc(&block, BYTES));
  HIP(hipFree(block));
}

FRAME static void malloc_pair(void) {
  void *volatile block = malloc(BYTES);
  free(block);
}

FRAME static void any_frame(unsigned long path, int depth_left);

FRAME static void large_frame(unsigned long path, int depth_left) {
  volatile char room[80];
  room[0] = 0;
  any_frame(path + room[0], depth_left);
}

FRAME static void any_frame(unsigned long path, int depth_left) {
  if (depth_left <= 0)
    pair();
  else if (path & 1)
    large_frame(path >> 1, depth_left - 2);
  else
    any_frame(path >> 1, depth_left - 1);
}

static void *work(UNUSED void *nothing) {
  unsigned long random = 1;
  for (long i = 0; i < pairs; i++) {
    random = random * 6364136223846793005ul + 1442695040888963407ul;
    /* The odd multiplier spreads the stack's number over every frame of the path. */
    unsigned long path = (random >> 40) % VARIED_STACKS * 0x9e3779b97f4a7c15ul;
    if (uneven)
      any_frame(path, depth);
    else
      walk(varied ? path : 0, depth, pair);
  }
  return NULL;
}

static double nanoseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv) {
  REQUIRE(argc == 6);
  pair = strcmp(argv[1], "malloc") == 0 ? malloc_pair : hip_pair;
  depth = atoi(argv[2]);
  varied = strcmp(argv[3], "varied") == 0;
  uneven = strcmp(argv[3], "uneven") == 0;
  int count = atoi(argv[4]);
  pairs = atol(argv[5]);
  REQUIRE(depth >= 0 && count >= 1 && count <= MAX_THREADS && pairs > 0);

  /* One held block starts the runtime and keeps its pool mapped between pairs. */
  void *held = NULL;
  if (pair == hip_pair) HIP(hipMalloc(&held, FREED_BYTES));

  pthread_t threads[MAX_THREADS];
  double cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID), wall = nanoseconds(CLOCK_MONOTONIC);
  for (int i = 0; i < count; i++) REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
  wall = nanoseconds(CLOCK_MONOTONIC) - wall;

  printf("%.0f cpu ns/pair, %.0f wall ns/pair\n", cpu / pairs / count, wall / pairs / count);
  if (held) HIP(hipFree(held));
}
