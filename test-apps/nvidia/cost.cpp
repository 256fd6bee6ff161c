// Prints the nanoseconds that each kind of work takes on a real GPU.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <chrono>

#include "common/checks.h"
#include "kernel.h"

static cudaStream_t stream;

template <class Work> void measure(const char* name, int times, Work work) {
  for (int i = 0; i < times / 10; ++i) work();
  MUST(cudaStreamSynchronize(stream));
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < times; ++i) work();
  MUST(cudaStreamSynchronize(stream));
  print_figure(name, std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() / times);
}

int main() {
  CUmodule module;
  CUfunction kernel;
  MUST(cudaStreamCreate(&stream));
  MUST(cuModuleLoadData(&module, EMPTY_KERNEL));
  MUST(cuModuleGetFunction(&kernel, module, "empty"));
  measure("stream_ordered_pair", 30000, [] {
    void* block;
    MUST(cudaMallocAsync(&block, KiB, stream));
    MUST(cudaFreeAsync(block, stream));
  });
  measure("event_pair", 200000, [] {
    cudaEvent_t event;
    MUST(cudaEventCreate(&event));
    MUST(cudaEventDestroy(event));
  });
  measure("launch", 20000, [&] { MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr)); });
  MUST(cuModuleUnload(module));
  MUST(cudaStreamDestroy(stream));
}
