/* Prints its arguments and environment, leaks 77 bytes, and sleeps for $SLEEP seconds. */
#include "hostile/hip_api.h"
#include <unistd.h>

int main(int argc, char **argv, char **envp) {
  for (int i = 1; i < argc; i++) puts(argv[i]);
  REQUIRE(envp == environ);
  for (; *envp; envp++) puts(*envp);
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 77);
  if (getenv("SLEEP")) sleep(atoi(getenv("SLEEP")));
}
