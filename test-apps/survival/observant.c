/* usage: observant errors|tracer. Prints all that would show a call which it did not make. Then it frees
   a pinned block after a reset, which on one GPU has already done that. */
#include <string.h>

#include "hostile/hip_api.h"

hipError_t hipInit(unsigned), hipSetDevice(int), hipDeviceReset(void);
hipError_t hipHostMalloc(void **, size_t, unsigned), hipHostFree(void *);
__attribute__((weak)) hipError_t hipExtGetLastError(void);
__attribute__((weak)) void hipRegisterTracerCallback(int (*)(int, uint32_t, void *));
const char *hipApiName(uint32_t);

/* As profilers do, it calls HIP itself. */
static int on_call(int domain, uint32_t call, UNUSED void *data) {
  enum { HIP_API = 3, DECLINED = -1 };
  static __thread int inside;
  if (domain != HIP_API || inside) return DECLINED;
  inside = 1;
  puts(hipApiName(call));
  hipEvent_t event;
  HIP(hipEventCreate(&event));
  HIP(hipEventDestroy(event));
  inside = 0;
  return DECLINED;
}

int main(int argc, char **argv) {
  void *block;
  REQUIRE(argc == 2);
  HIP(hipInit(0));
  int traces = !strcmp(argv[1], "tracer") && hipRegisterTracerCallback;
  if (traces) hipRegisterTracerCallback(on_call);
  REQUIRE(hipSetDevice(99) != hipSuccess);
  HIP(hipHostMalloc(&block, FREED_BYTES, 0));
  if (hipExtGetLastError) printf("of the last call: %d\n", hipExtGetLastError());
  printf("pending: %d\n", hipGetLastError());
  if (traces) hipRegisterTracerCallback(NULL);
  void *on_device;
  HIP(hipMalloc(&on_device, FREED_BYTES));
  HIP(hipFree(on_device));
  HIP(hipDeviceReset());
  printf("status %d\n", hipHostFree(block));
}
