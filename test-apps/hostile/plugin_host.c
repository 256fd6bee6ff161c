/* usage: plugin_host local|deepbind lazy|now PLUGIN [ENTRY BYTES]. The host does not link HIP. */
#include "hip_api.h"
#include <dlfcn.h>
#include <string.h>

int main(int argc, char **argv) {
  REQUIRE(argc == 4 || argc == 6);
  int scope = strcmp(argv[1], "deepbind") == 0 ? RTLD_DEEPBIND : RTLD_LOCAL;
  int binding = strcmp(argv[2], "now") == 0 ? RTLD_NOW : RTLD_LAZY;
  /* The layer below HIP, if there is one, binds normally, so that a preloaded stand-in for the
     kernel driver still sees its system calls. HIP itself arrives with the plugin. */
  if (scope == RTLD_DEEPBIND) dlopen(HSA_LIB, RTLD_NOW);
  void *plugin = dlopen(argv[3], scope | binding);
  REQUIRE(plugin);
  if (argc == 6) {
    void (*entry)(size_t) = dlsym(plugin, argv[4]);
    REQUIRE(entry);
    entry(atoi(argv[5]));
  }
}
