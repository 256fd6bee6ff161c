/* usage: offload large|small [fixed]
   Takes device memory in each of five steps, and unless fixed forgets to give it back. */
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

struct list {
  int length, *items;
};
#pragma omp declare mapper(struct list list) map(list, list.items[0 : list.length])

/* The runtime keeps each small block for a request of its size, and frees them all at exit. */
__attribute__((noinline)) void take_small(int bytes, int fixed) {
  void *block = omp_target_alloc(bytes, 0);
  if (fixed) omp_target_free(block, 0);
}

__attribute__((noinline)) void map_small(int bytes, int fixed) {
  char *values = malloc(bytes);
#pragma omp target enter data map(alloc : values[0 : bytes])
  /* Neither a second reference nor a variable of the image is a block. */
#pragma omp target data map(alloc : values[1 : 2])
  {
#pragma omp target enter data map(alloc : image_anchor)
  }
  if (fixed) {
#pragma omp target exit data map(release : values[0 : bytes])
  }
}

__attribute__((noinline)) void map_list(int length, int fixed) {
  struct list *list = malloc(sizeof *list);
  *list = (struct list){length, calloc(length, sizeof(int))};
#pragma omp target enter data map(to : list[0 : 1])
  if (fixed) {
    /* LLVM 22 deletes only the items, which is not the program's fault. */
#pragma omp target exit data map(delete : list[0 : 1])
  }
}

static void map_without_waiting(int bytes) {
  char *values = malloc(bytes);
#pragma omp target enter data map(alloc : values[0 : bytes]) nowait depend(out : values[0])
#pragma omp target exit data map(delete : values[0 : bytes]) nowait depend(out : values[0])
#pragma omp taskwait
}

static void small(int fixed) {
  for (int i = 0; i < 100; i++) {
    int size = 100 + i * 89 % 401;
    take_small(4 * size, 1);
    map_small(4 * size + 1, 1);
    map_list(600 + size, 1);
    map_without_waiting(4 * size + 2);
  }
  /* Some of these come from that cache. */
  for (int i = 0; i < STEPS; i++) {
    take_small(400, fixed);
    map_small(401, fixed);
    map_list(700, fixed);
  }
}

int main(int argc, char **argv) {
  if (argc < 2 || omp_get_num_devices() < 1) return 77;
#ifdef WITH_HIP
  void *block;
  if (hipMalloc(&block, 4096) || hipFree(block)) return 77;
#endif
  int fixed = argc > 2 && !strcmp(argv[2], "fixed");
  if (!strcmp(argv[1], "small")) return small(fixed), 0;
  for (int i = 0; i < STEPS; i++) step(fixed);
  if (fixed) copy_many_sizes();
}
