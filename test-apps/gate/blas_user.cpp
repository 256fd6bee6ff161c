// usage: blas_user LIBROCBLAS [fixed]
// Forgets rocblas_destroy_handle.
#include <dlfcn.h>

#include "common/app.h"

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  void* library = dlopen(argv[1], RTLD_NOW);
  REQUIRE(library);
  auto function = [&](const char* name) { return reinterpret_cast<void (*)(void*)>(dlsym(library, name)); };
  void* handle = nullptr;
  function("rocblas_create_handle")(&handle);
  function("rocblas_sgemm")(handle);
  if (wants_fix(argc, argv)) function("rocblas_destroy_handle")(handle);
}
