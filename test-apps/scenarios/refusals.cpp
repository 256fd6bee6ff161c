// Calls that the runtime refuses, between calls that it accepts. After each it prints the status, errno
// and the pending error, which hipleak must leave as they are. Only one block leaks.
#include <cerrno>

#include "shapes.h"

#define OBSERVE(call)                                                                       \
  do {                                                                                      \
    errno = EDOM;                                                                           \
    int status = (call), number = errno;                                                    \
    std::printf("%s: %d, errno %d, pending %d\n", #call, status, number, hipPeekAtLastError()); \
  } while (0)

#define REFUSED(call) \
  OBSERVE(call);      \
  REQUIRE(hipPeekAtLastError() != hipSuccess)

// A stale value in an output must not be taken for a handle.
template <class Handle> Handle stale() { return reinterpret_cast<Handle>(0x1000); }

SITE void refused_creations() {
  auto block = stale<void*>();
  auto array = stale<hipArray_t>();
  auto stream = stale<hipStream_t>();
  auto event = stale<hipEvent_t>();
  REFUSED(hipMalloc(&block, size_t{1} << 50));
  REFUSED(hipMalloc(static_cast<void**>(nullptr), MiB));
  REFUSED(hipExtMallocWithFlags(&block, MiB, 0xff));
  REFUSED(hipHostRegister(nullptr, MiB, 0));
  REFUSED(hipMallocArray(&array, &FLOAT, size_t{1} << 30, 64));
  REFUSED(hipStreamCreateWithFlags(&stream, 0xff));
  REFUSED(hipEventCreateWithFlags(&event, 0xff00));
  REFUSED(hipStreamDestroy(nullptr));
}

// A release that fails leaves its handle live.
SITE void refused_release() {
  void* block;
  hipStream_t stream;
  MUST(hipMalloc(&block, 5 * MiB));
  MUST(hipStreamCreate(&stream));
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  REFUSED(hipFree(block));
  hipGraph_t graph = nullptr;
  OBSERVE(hipStreamEndCapture(stream, &graph));
  if (graph) MUST(hipGraphDestroy(graph));
  MUST(hipStreamDestroy(stream));
}

// A call that succeeds usually erases the pending error, but one that is captured leaves it.
SITE void creation_with_error_pending() {
  void* block;
  hipGraph_t graph;
  MUST(hipStreamBeginCapture(hipStreamPerThread, hipStreamCaptureModeGlobal));
  REFUSED(hipSetDevice(99));
  OBSERVE(hipMallocAsync(&block, MiB, hipStreamPerThread));
  REQUIRE(hipGetLastError() == hipErrorInvalidDevice);
  MUST(hipStreamEndCapture(hipStreamPerThread, &graph));
  MUST(hipGraphDestroy(graph));
}

// The first creations come first, since hipleak then asks the runtime about itself.
int main() {
  MUST(hipFree(nullptr));  // The runtime's start-up changes errno.
  refused_creations();
  if (hip_major() >= 6) creation_with_error_pending();
  hipEvent_t event;
  OBSERVE(hipEventCreate(&event));
  OBSERVE(hipEventDestroy(event));
  refused_release();
}
