/* Runs client.c as a plugin. */
#include <dlfcn.h>

#include "hostile/hip_api.h"

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  REQUIRE(plugin);
  int (*client_main)(void) = dlsym(plugin, "client_main");
  return client_main();
}
