// usage: registered FATBIN. Runs the kernel of kernels.cu as an older nvcc's code would, before and after
// a reset. CUDA 11 loads such a kernel in private.
#include <cuda_runtime_api.h>

#include <fstream>
#include <iterator>
#include <string>

#include "common/checks.h"

extern "C" {
void** __cudaRegisterFatBinary(void*);
void __cudaRegisterFatBinaryEnd(void**);
void __cudaUnregisterFatBinary(void**);
void __cudaRegisterFunction(void**, const void*, const char*, const char*, int, void*, void*, void*, void*, void*);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  std::ifstream file(argv[1]);
  std::string code{std::istreambuf_iterator<char>(file), {}};
  struct {
    int magic, version;
    const void *code, *unused;
  } wrapper = {0x466243b1, 1, code.data(), nullptr};
  void** kernels = __cudaRegisterFatBinary(&wrapper);
  __cudaRegisterFunction(kernels, &wrapper, "count", "count", -1, nullptr, nullptr, nullptr, nullptr, nullptr);
  __cudaRegisterFatBinaryEnd(kernels);
  for (bool resets : {true, false}) {
    cudaEvent_t done;
    MUST(cudaEventCreate(&done));
    MUST(cudaLaunchKernel(&wrapper, 1, 1, nullptr, 0, nullptr));
    MUST(cudaEventRecord(done));
    MUST(cudaEventSynchronize(done));
    MUST(cudaEventDestroy(done));
    if (resets) MUST(cudaDeviceReset());
  }
  __cudaUnregisterFatBinary(kernels);
}
