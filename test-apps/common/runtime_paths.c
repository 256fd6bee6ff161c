/* The one file that is compiled for each runtime. */
#include "runtime_paths.h"

const char HIP_LIB[] = LIBRARY;
const char HSA_LIB[] = FOLDER "libhsa-runtime64.so.1";
