/* usage: handles COUNT SITES
   Leaks COUNT blocks from SITES stacks (at most 2^20), and prints its peak resident memory in KiB. */
#include "hostile/call_paths.h"

enum { DEPTH = 20 };

FRAME static void leak(void) {
  void *block;
  HIP(hipMalloc(&block, 16));
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  long count = atol(argv[1]), sites = atol(argv[2]);
  REQUIRE(sites > 0 && sites <= 1l << DEPTH);
  for (long i = 0; i < count; i++) walk(i % sites, DEPTH, leak);

  /* getrusage would include the peak of whatever this process was before its exec. */
  FILE *status = fopen("/proc/self/status", "r");
  REQUIRE(status);
  char line[256];
  long peak;
  while (fgets(line, sizeof line, status))
    if (sscanf(line, "VmHWM: %ld", &peak) == 1) printf("%ld\n", peak);
}
