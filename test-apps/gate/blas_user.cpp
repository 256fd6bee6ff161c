// usage: blas_user LIBROCBLAS [fixed]
// Forgets rocblas_destroy_handle.
#include <dlfcn.h>

#include "common/app.h"

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  void* library = dlopen(argv[1], RTLD_NOW);
  REQUIRE(library);
  auto call = [&](const char* name, void* argument) {
    reinterpret_cast<void (*)(void*)>(dlsym(library, name))(argument);
  };
  void* handle = nullptr;
  call("rocblas_create_handle", &handle);
  call("rocblas_sgemm", handle);
  if (wants_fix(argc, argv)) call("rocblas_destroy_handle", handle);
}
