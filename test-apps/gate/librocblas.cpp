// A stand-in with rocBLAS's names and ownership: code objects are cached for the process, and each
// handle owns a workspace.
#include "common/code_object.h"

namespace Tensile::hip {
struct SolutionAdapter {
  hipModule_t module = nullptr;

  __attribute__((noinline)) void loadCodeObjectFile() {
    hipDeviceProp_t properties;
    MUST(hipGetDeviceProperties(&properties, 0));
    static const CodeObject image = empty_code_object(properties.gcnArchName);
    MUST(hipModuleLoadData(&module, &image));
  }
};
}  // namespace Tensile::hip

SITE void rocblas_create_handle(void** handle) { MUST(hipMalloc(handle, 32 * MiB)); }

SITE void rocblas_sgemm(void*) {
  static Tensile::hip::SolutionAdapter adapter;
  if (!adapter.module) adapter.loadCodeObjectFile();
  MUST(hipDeviceSynchronize());
}

SITE void rocblas_destroy_handle(void* handle) { MUST(hipFree(handle)); }
