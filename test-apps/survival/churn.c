/* Keeps 1501 bytes, prints "ready", and then changes every table of the recording until it is killed:
   each thread has one block at most, and piles up events, from ever new stacks. */
#include "hostile/hip_api.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 2, DEPTH = 9, EVENTS_A_THREAD = 20000 };

static void descend(unsigned path, int depth);

FRAME static void left(unsigned path, int depth) {
  descend(path, depth);
  __asm__ volatile("");
}

FRAME static void right(unsigned path, int depth) {
  descend(path, depth);
  __asm__ volatile("");
}

FRAME static void descend(unsigned path, int depth) {
  if (depth > 0) {
    (path >> (depth - 1) & 1 ? left : right)(path, depth - 1);
    return;
  }
  void *block;
  hipEvent_t event;
  HIP(hipMalloc(&block, FREED_BYTES));
  HIP(hipEventCreate(&event));
  if (path >= EVENTS_A_THREAD) HIP(hipEventDestroy(event));
  HIP(hipFree(block));
}

static void *churn(UNUSED void *nothing) {
  for (unsigned path = 0;; path++) descend(path, DEPTH);
  return NULL;
}

FRAME static void keep_anchor(void) {
  void *anchor;
  HIP(hipMalloc(&anchor, 1501));
}

int main(void) {
  alarm(300);
  keep_anchor();
  puts("ready");
  fflush(stdout);
  pthread_t thread;
  for (int i = 1; i < THREADS; i++) REQUIRE(pthread_create(&thread, NULL, churn, NULL) == 0);
  churn(NULL);
}
