/* The few HIP prototypes these programs use, so that plain gcc builds them. */
#ifndef HIP_API_H
#define HIP_API_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/runtime_paths.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int hipError_t;
typedef struct ihipEvent_t *hipEvent_t;
enum { hipSuccess = 0 };

hipError_t hipMalloc(void **ptr, size_t bytes);
hipError_t hipFree(void *ptr);
hipError_t hipEventCreate(hipEvent_t *event);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipGetLastError(void);
hipError_t hipRuntimeGetVersion(int *version);
hipError_t hipGetProcAddress(const char *name, void **function, int version, uint64_t flags,
                             int *status);

#ifdef __cplusplus
}
#endif

typedef hipError_t (*hipMalloc_fn)(void **, size_t);
typedef hipError_t (*hipFree_fn)(void *);

/* Every block that is freed has this size, so a false leak is easy to recognise. */
enum { FREED_BYTES = 4096 };

/* Keeps a function as its own frame, under its own name. */
#define FRAME __attribute__((noipa))

#define UNUSED __attribute__((unused))

/* Exit code 99 always means that the program saw something go wrong. */
#define REQUIRE(condition)                                                      \
  do {                                                                          \
    if (!(condition)) {                                                         \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);   \
      _Exit(99);                                                                \
    }                                                                           \
  } while (0)

#define HIP(call) REQUIRE((call) == hipSuccess)

/* Frees one block and leaks another: a missed route shows as a lost or a false leak. */
#define FREE_ONE_LEAK_ONE(allocate, release, leak_bytes) \
  do {                                                   \
    void *freed, *leaked;                                \
    HIP(allocate(&freed, FREED_BYTES));                  \
    HIP(allocate(&leaked, leak_bytes));                  \
    HIP(release(freed));                                 \
  } while (0)

#endif
