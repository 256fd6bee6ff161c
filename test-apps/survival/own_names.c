/* A library that uses, for its own ends, the names by which HSA knows its tools. */
#include <stdio.h>

int HSA_AMD_TOOL_PRIORITY = 7;

int OnLoad(const char *name) { return printf("loaded %s with %d\n", name, HSA_AMD_TOOL_PRIORITY); }

__attribute__((constructor)) static void start(void) { OnLoad("itself"); }
