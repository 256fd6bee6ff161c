// The part of tails.cpp that is a shared library, whose entry ends in a jump.
#include <hip/hip_runtime_api.h>

#include <cstdlib>

__attribute__((noinline)) hipError_t inside_library(size_t bytes) {
  void* block;
  if (hipMalloc(&block, bytes) != hipSuccess) std::abort();
  return hipSuccess;
}

hipError_t from_library(size_t bytes) { return inside_library(bytes); }
