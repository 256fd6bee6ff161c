/* usage: plugin_host PLUGIN...
   Probes through each plugin in turn, at one address. A plugin is opened by a relative name, from a
   folder that the program leaves before the call. */
#include "probe.h"
#include <libgen.h>
#include <unistd.h>

typedef void (*call_back_fn)(void (*)(void));

int main(int argc, char **argv) {
  probe(); /* Whatever is mapped for the first call is mapped before the plugins arrive. */
  call_back_fn first = NULL;
  for (int i = 1; i < argc; i++) {
    char name[256];
    snprintf(name, sizeof name, ".%s", strrchr(argv[i], '/'));
    REQUIRE(chdir(dirname(argv[i])) == 0);
    void *plugin = dlopen(name, RTLD_NOW);
    REQUIRE(plugin && chdir("/") == 0);
    call_back_fn call_back = (call_back_fn)dlsym(plugin, "call_back");
    if (!first) first = call_back;
    REQUIRE(call_back == first);
    call_back(probe);
    REQUIRE(dlclose(plugin) == 0);
  }
}
