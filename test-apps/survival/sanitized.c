/* usage: sanitized [overflow]. Built with AddressSanitizer. Leaks 1901 bytes of device memory, and
   may then write past a block of host memory. */
#include "hostile/hip_api.h"

/* The mock's blocks are host memory, which LeakSanitizer must be able to reach. */
void *kept;

int main(int argc, UNUSED char **argv) {
  HIP(hipMalloc(&kept, 1901));
  char *volatile host = malloc(1);
  ((volatile char *)host)[argc - 1] = 0;
  free(host);
}
