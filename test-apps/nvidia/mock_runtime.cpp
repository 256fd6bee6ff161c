// A mock of the CUDA runtime, which reaches the driver as the real one does: it opens it, gets one
// function by name and the rest through that, and shuts down in an exit handler.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>

using u64 = uint64_t;
constexpr int UNLOADING = 4;

static int (*find)(const char*, void*, int, u64, void*);
static bool has_shut_down;

template <class... Arguments> __attribute__((noipa)) static int __cudart_driver(const char* name, Arguments... arguments) {
  int (*function)(Arguments...);
  find(name, &function, 13000, 0, nullptr);
  volatile int status = function(arguments...);  // No tail call, so that this frame is on the stack.
  return status;
}

static bool start() {
  find = reinterpret_cast<decltype(find)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  std::atexit([] {
    has_shut_down = true;
    __cudart_driver("cuDevicePrimaryCtxRelease", 0);
  });
  u64 context, library;
  __cudart_driver("cuDevicePrimaryCtxRetain", &context, 0);
  __cudart_driver("cuCtxSetCurrent", context);
  // The compiler's wrapper around the program's own kernels, which stay loaded.
  static const u64 kernels[3] = {0x1466243b1};
  return !__cudart_driver("cuLibraryLoadData", &library, kernels, 0L, 0L, 0L, 0L, 0L, 0L);
}

template <class... Arguments> __attribute__((always_inline)) static inline int call(Arguments... arguments) {
  static bool has_started = start();
  volatile int status = has_started && !has_shut_down ? __cudart_driver(arguments...) : UNLOADING;
  return status;
}

extern "C" {
int cudaMalloc(void* block, u64 bytes) { return call("cuMemAlloc", block, bytes); }
int cudaFree(u64 block) { return call("cuMemFree", block); }
int cudaMallocHost(void* block, u64 bytes) { return call("cuMemHostAlloc", block, bytes, 0); }
int cudaHostAlloc(void* block, u64 bytes, int flags) { return call("cuMemHostAlloc", block, bytes, flags); }
int cudaFreeHost(u64 block) { return call("cuMemFreeHost", block); }
int cudaMallocAsync(void* block, u64 bytes, u64 stream) { return call("cuMemAllocAsync", block, bytes, stream); }
int cudaFreeAsync(u64 block, u64 stream) { return call("cuMemFreeAsync", block, stream); }
int cudaStreamCreate(void* stream) { return call("cuStreamCreate", stream, 0); }
int cudaStreamDestroy(u64 stream) { return call("cuStreamDestroy", stream); }
int cudaEventCreate(void* event) { return call("cuEventCreate", event, 0); }
int cudaEventDestroy(u64 event) { return call("cuEventDestroy", event); }
int cudaDeviceSynchronize() { return call("cuCtxSynchronize", 0); }
int cudaDeviceReset() { return call("cuDevicePrimaryCtxReset", 0); }
}
