// usage: wheel LIBRARY
// Calls make_cache of a copy of wheel_library.so.
#include <dlfcn.h>

#include "common/app.h"

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  void* library = dlopen(argv[1], RTLD_NOW);
  REQUIRE(library);
  reinterpret_cast<void (*)()>(dlsym(library, "make_cache"))();
}
