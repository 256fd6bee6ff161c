// Leaks one block through each way in which an optimiser ends a function with a jump. The size of
// a block tells which.
#include <hip/hip_runtime_api.h>

#include <cstdlib>

#define KEEP __attribute__((noinline))

static void* block;
static volatile size_t sizes[] = {0, 1, 2, 3, 4, 5};

KEEP hipError_t allocate(size_t bytes) { return hipMalloc(&block, bytes); }  // jump 1

static inline hipError_t padded(size_t bytes) { return allocate(bytes + sizes[0]); }  // jump 2

KEEP static hipError_t reserve(size_t bytes) { return padded(bytes); }  // jump 3

KEEP hipError_t pinned_or_not(size_t bytes) {
  if (sizes[0]) return hipHostMalloc(&block, bytes, 0);
  return hipMalloc(&block, bytes);
}

KEEP hipError_t checked(size_t bytes) {
  if (hipMalloc(&block, bytes) != hipSuccess) std::abort();
  return hipSuccess;
}

static hipError_t (*volatile chosen)(size_t) = checked;

KEEP hipError_t dispatch(size_t bytes) { return chosen(bytes); }

// In tails_library.cpp.
hipError_t from_library(size_t bytes);

KEEP int run() {
  return allocate(sizes[1]) || reserve(sizes[2]) || pinned_or_not(sizes[3]) || dispatch(sizes[4]) ||
         from_library(sizes[5]);
}

int main() { return run(); }
