// What the C++ test apps for HIP share.
#pragma once
#include <hip/hip_runtime_api.h>

#include "common/checks.h"
#include "common/runtime_paths.h"
#include "nullgpu/nullgpu.h"
#ifdef __HIP_PLATFORM_AMD__
#include "common/hip6.h"
#endif

inline long long free_device_bytes() {
  size_t available = 0, total = 0;
  MUST(hipMemGetInfo(&available, &total));
  return static_cast<long long>(available);
}

// The version of the runtime in use, which need not be that of the headers.
inline int hip_major() {
  int version = 0;
  MUST(hipRuntimeGetVersion(&version));
  return version / 10000000;
}

// Starts an empty kernel. Link $(OBJ)/common/kernel.o, and the program itself needs no hipcc.
hipError_t launch_kernel(hipStream_t stream);
