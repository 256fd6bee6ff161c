/* Prints its environment. It is linked statically, so no preload gets into it. */
#include <stdio.h>

extern char **environ;

int main(void) {
  for (char **entry = environ; *entry; entry++) puts(*entry);
}
