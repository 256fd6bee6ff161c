/* usage: offload [fixed]
   Maps an array in each of five steps, and unless fixed forgets `target exit data`. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENTS = 16 << 20, STEPS = 5 };

/* Without an image for the GPU, the runtime would not start it. */
#pragma omp declare target
int image_anchor = 1;
#pragma omp end declare target

int hipMalloc(void **, size_t), hipFree(void *);

__attribute__((noinline)) void step(int fixed) {
  float *values = calloc(ELEMENTS, sizeof *values);
#pragma omp target enter data map(alloc : values[0 : ELEMENTS])
#pragma omp target update to(values[0 : 4])
  if (fixed) {
#pragma omp target exit data map(delete : values[0 : ELEMENTS])
  }
}

/* The runtime keeps a staging buffer for each size that it has copied. */
static void copy_many_sizes(void) {
  float *values = calloc(ELEMENTS, sizeof *values);
#pragma omp target data map(alloc : values[0 : ELEMENTS])
  for (int count = 100; count < 8000; count += 100) {
#pragma omp target update to(values[0 : count])
  }
  free(values);
}

int main(int argc, char **argv) {
  if (omp_get_num_devices() < 1) return 77;
#ifdef WITH_HIP
  void *block;
  if (hipMalloc(&block, 4096) || hipFree(block)) return 77;
#endif
  /* The runtime keeps a small block for the next request. */
  omp_target_free(omp_target_alloc(64, 0), 0);
  int fixed = argc > 1 && !strcmp(argv[1], "fixed");
  for (int i = 0; i < STEPS; i++) step(fixed);
  if (fixed) copy_many_sizes();
}
