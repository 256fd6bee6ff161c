// usage: blas_user LIBROCBLAS [fixed | own]
// Forgets rocblas_destroy_handle, or with `own` a block of its own.
#include <dlfcn.h>

#include <string>

#include "common/app.h"

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  void* library = dlopen(argv[1], RTLD_NOW);
  REQUIRE(library);
  auto function = [&](const char* name) { return reinterpret_cast<void (*)(void*)>(dlsym(library, name)); };
  void* handle = nullptr;
  function("rocblas_create_handle")(&handle);
  function("rocblas_sgemm")(handle);
  const bool leaks_own = argv[argc - 1] == std::string("own");
  if (leaks_own || wants_fix(argc, argv)) function("rocblas_destroy_handle")(handle);
  if (leaks_own) MUST(hipMalloc(&handle, KiB));
}
