/* usage: copies dlopen|dlmopen LIBRARY... Opens each copy of HIP, and then leaks 1001 bytes through
   the first, 1002 through the second, and so on. With $CLOSE set, it closes them again. */
#include "hostile/hip_api.h"
#include <dlfcn.h>
#include <string.h>

enum { MOST = 8 };

int main(int argc, char **argv) {
  int count = argc - 2;
  REQUIRE(count >= 1 && count <= MOST);
  void *copies[MOST];
  for (int i = 0; i < count; i++) {
    const char *path = argv[i + 2];
    copies[i] = strcmp(argv[1], "dlmopen") == 0 ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW) : dlopen(path, RTLD_NOW);
    REQUIRE(copies[i]);
  }
  for (int i = 0; i < count; i++) {
    hipMalloc_fn allocate = dlsym(copies[i], "hipMalloc");
    hipFree_fn release = dlsym(copies[i], "hipFree");
    FREE_ONE_LEAK_ONE(allocate, release, 1001 + i);
    if (getenv("CLOSE")) REQUIRE(dlclose(copies[i]) == 0);
  }
}
