/* Where the runtime lies that this copy of a program was linked for, to pass to dlopen. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

extern const char HIP_LIB[] __attribute__((visibility("hidden")));
extern const char HSA_LIB[] __attribute__((visibility("hidden")));

#ifdef __cplusplus
}
#endif
