/* To be run as PID 1. It holds a block while its child, PID 1 of a new namespace, comes and goes. */
#include "hostile/hip_api.h"
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  void *block;
  HIP(hipMalloc(&block, FREED_BYTES));
  REQUIRE(getpid() == 1 && unshare(CLONE_NEWPID) == 0);
  if (fork() == 0) exit(getpid() != 1);
  int status;
  REQUIRE(wait(&status) > 0);
  printf("child status %d\n", status);
  HIP(hipFree(block));
}
