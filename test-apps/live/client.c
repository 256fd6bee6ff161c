/* Uses hipleak.h from C, as a program or as a plugin. It leaks one block and ignores another. */
#ifdef OLD_GLIBC
/* Takes the header's path for a C library whose dlsym would need -ldl. */
#include <features.h>
#undef __GLIBC_MINOR__
#define __GLIBC_MINOR__ 28
#endif

#include <dlfcn.h>
#include <hipleak.h>

#include "hostile/hip_api.h"

FRAME static void *allocate(size_t bytes) {
  void *block;
  HIP(hipMalloc(&block, bytes));
  return block;
}

int client_main(void) {
  errno = EDOM;
  hipleak_mark_t start = hipleak_mark("start");
  hipleak_scope_t outer = hipleak_scope_begin("client");
  REQUIRE(errno == EDOM && !dlerror());
  allocate(1000);
  hipleak_scope_end(outer);
  printf("loaded %d\n", hipleak_is_loaded());
  printf("ignored %d\n", hipleak_ignore(allocate(2000)));
  printf("since_start %d\n", (int)hipleak_check(start));
  printf("since_warmup %d\n", (int)hipleak_check(hipleak_end_warmup()));
  return 0;
}

int main(void) { return client_main(); }
