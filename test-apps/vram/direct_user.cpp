// A library that takes VRAM straight from HSA, as UCX and OpenMP offload do.
#include "agents.h"

SITE void* take_buffer(size_t size) {
  static const int started = hsa_init();
  MUST(started);
  void* buffer = nullptr;
  MUST(hsa_amd_memory_pool_allocate(vram_pool(), size, 0, &buffer));
  return buffer;
}

SITE void return_buffer(void* buffer) { MUST(hsa_amd_memory_pool_free(buffer)); }
