/* usage: grow EVENTS [file|memory|descriptors BYTES]. Leaks 1601 bytes, and has up to EVENTS events live for a while.
   `file` first limits the size of files to BYTES. `memory` first limits the address space to BYTES
   beyond its present size, and `descriptors` their number.
   A limit takes effect after the first HIP call, or before it with a minus. */
#include "hostile/hip_api.h"
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static rlim_t address_space(void) {
  FILE *statm = fopen("/proc/self/statm", "r");
  unsigned long pages;
  REQUIRE(statm && fscanf(statm, "%lu", &pages) == 1);
  fclose(statm);
  return pages * getpagesize();
}

static void limit(const char *what, rlim_t bytes) {
  int resource = strcmp(what, "memory") == 0 ? RLIMIT_AS : strcmp(what, "file") == 0 ? RLIMIT_FSIZE : RLIMIT_NOFILE;
  if (resource == RLIMIT_AS) bytes += address_space();
  REQUIRE(setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2 || argc == 4);
  long count = atol(argv[1]), bytes = argc == 4 ? atol(argv[3]) : 0;
  hipEvent_t *events = calloc(count + 1, sizeof *events);
  REQUIRE(events);

  if (bytes < 0) limit(argv[2], -bytes);
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1601);
  if (bytes > 0) limit(argv[2], bytes);
  long made = 0;
  while (made < count && hipEventCreate(&events[made]) == hipSuccess) made++;
  while (made > 0) HIP(hipEventDestroy(events[--made]));
  REQUIRE(write(STDOUT_FILENO, "finished\n", 9) == 9);
}
