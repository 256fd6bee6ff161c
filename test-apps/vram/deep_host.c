/* usage: deep_host PLUGIN. Opens it with RTLD_DEEPBIND, so HIP and HSA bind their libc calls past
   every preload, and has it leak one block. The host does not link HIP. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv) {
  void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND) : NULL;
  void (*leak)(size_t) = plugin ? dlsym(plugin, "call_linked") : NULL;
  if (!leak) return 99;
  leak(4096);
}
