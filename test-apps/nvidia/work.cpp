// Gives the HIP scenarios work on a stream without nvcc: a host function, which can be held back.
#include <atomic>
#include <thread>

#include "common/app.h"

static std::atomic<int> held;

void nullgpu_hold_kernels(int hold) { held = hold; }

hipError_t launch_kernel(hipStream_t stream) {
  auto wait = [](void*) {
    while (held) std::this_thread::yield();
  };
  return hipCUDAErrorTohipError(cudaLaunchHostFunc(stream, wait, nullptr));
}
