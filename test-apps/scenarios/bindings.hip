// Texture references, which hold a hidden texture object from a binding until the next, or until unbound.
#include <hip/hip_runtime.h>

#include "shapes.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

texture<float, 2> image;
texture<float, 1> line;

__global__ void sample(float* out) { *out = tex2D(image, 0, 0) + tex1Dfetch(line, 0); }

// Binds three arrays in turn, each of which is freed while it is bound.
SITE void bind_arrays(bool fixed) {
  for (int step = 0; step < 3; ++step) {
    hipArray_t array;
    MUST(hipMallocArray(&array, &FLOAT, 2048, 2048));
    MUST(hipBindTextureToArray(&image, array, &FLOAT));
    if (fixed) MUST(hipUnbindTexture(&image));
    MUST(hipFreeArray(array));
  }
}

SITE void bind_block(bool fixed) {
  void* block;
  size_t offset;
  MUST(hipMalloc(&block, 64 * MiB));
  MUST(hipBindTexture(&offset, &line, block, &FLOAT, 4 * KiB));
  if (fixed) MUST(hipUnbindTexture(&line));
  MUST(hipFree(block));
  MUST(hipUnbindTexture(&image));  // Never bound.
}

int main(int argc, char** argv) { return run_scenario(argc, argv, {{"array", bind_arrays}, {"block", bind_block}}); }
