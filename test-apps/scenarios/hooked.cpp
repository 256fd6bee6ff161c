// Reads names from its input, and prints the file in which a lookup finds each.
#include <dlfcn.h>

#include <iostream>
#include <string>

#include "common/app.h"

int main() {
  hip_major();
  for (std::string name; std::cin >> name;) {
    Dl_info found;
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, name.c_str()), &found));
    std::cout << name << ' ' << found.dli_fname << '\n';
  }
}
