/* usage: two_vendors LIBCUDA. Leaks a block on AMD's device 0, and one on NVIDIA's. */
#include <dlfcn.h>

#include "hostile/hip_api.h"

int main(int argc, char **argv) {
  void *block, *driver = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  REQUIRE(driver);
  HIP(hipMalloc(&block, 1 << 20));
  HIP(((hipMalloc_fn)dlsym(driver, "cuMemAlloc_v2"))(&block, 2 << 20));
}
