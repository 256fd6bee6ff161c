/* Another tool's preload: wraps hipMalloc the usual way, and prints each call. */
#include "hostile/hip_api.h"
#include <dlfcn.h>

hipError_t hipMalloc(void **ptr, size_t bytes) {
  hipMalloc_fn next = dlsym(RTLD_NEXT, "hipMalloc");
  REQUIRE(next);
  printf("wrapped %zu\n", bytes);
  return next(ptr, bytes);
}
