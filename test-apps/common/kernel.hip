// The one kernel that most apps need, compiled once because hipcc is slow.
#include <hip/hip_runtime.h>

__global__ void empty_kernel() {}

hipError_t launch_kernel(hipStream_t stream) {
  return hipLaunchKernel(reinterpret_cast<const void*>(empty_kernel), 1, 1, nullptr, 0, stream);
}
