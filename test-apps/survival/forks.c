/* usage: forks storm|before|after|releasing. The parent always leaks 1401 bytes.
     storm      1,000 forks among allocating threads; each child calls HIP and runs its exit handlers
     before     a child forked before the first HIP call leaks 1402 bytes
     after      a child forked after it leaks 1402 bytes
     releasing  a child forked after it frees the block that its parent leaks
   All but `before` need the mock: a real runtime cannot be used after a fork. */
#include "hostile/hip_api.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN = 1000, THREADS = 2, PATIENCE_SECONDS = 60 };

static atomic_bool stop;
static void *parents_block;

FRAME static void leak_in_parent(void) { HIP(hipMalloc(&parents_block, 1401)); }
FRAME static void leak_in_child(void) { FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1402); }
static void free_parents_block(void) { HIP(hipFree(parents_block)); }
static void free_nothing(void) { HIP(hipFree(NULL)); }

static void in_child(void (*work)(void)) {
  pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(PATIENCE_SECONDS);
    work();
    exit(0);
  }
  int status;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void *churn(UNUSED void *nothing) {
  while (!stop) {
    void *block;
    HIP(hipMalloc(&block, FREED_BYTES));
    HIP(hipFree(block));
  }
  return NULL;
}

static void storm(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, churn, NULL) == 0);
  for (int i = 0; i < CHILDREN; i++) in_child(free_nothing);
  stop = 1;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  if (strcmp(argv[1], "before") == 0) in_child(leak_in_child);
  leak_in_parent();
  if (strcmp(argv[1], "after") == 0) in_child(leak_in_child);
  if (strcmp(argv[1], "releasing") == 0) in_child(free_parents_block);
  if (strcmp(argv[1], "storm") == 0) storm();
}
