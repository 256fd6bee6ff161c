// The one kernel that most apps need, compiled once because hipcc is slow.
#include <hip/hip_runtime.h>

__global__ void empty_kernel() {}

hipError_t launch_kernel(hipStream_t stream) {
  void* no_arguments[1] = {};  // HIP 5.2 refuses a null list during capture
  return hipLaunchKernel(reinterpret_cast<const void*>(empty_kernel), 1, 1, no_arguments, 0, stream);
}
